import _tilec
import triton as _triton

Config, autotune, heuristics = _triton.Config, _triton.autotune, _triton.heuristics


class driver:
    class active:
        get_current_target = _triton.language.target_info.current_target

        def get_current_device():
            return 0

        class utils:
            def get_device_properties(device):
                _, multiprocessors, shared_bytes = _tilec.card()
                return {
                    "max_shared_mem": shared_bytes,
                    "multiprocessor_count": multiprocessors,
                    "max_num_regs": 65536,
                    "warpSize": 32,
                    # Only the card knows these.
                    "sm_clock_rate": _triton.sm_clock_rate,
                    "mem_clock_rate": _triton.mem_clock_rate,
                    "mem_bus_width": _triton.mem_bus_width,
                }
