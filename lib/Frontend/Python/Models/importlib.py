import _tilec

import_module = _tilec.import_module
