hip, xpu, cuda = None, None, "13.0"
