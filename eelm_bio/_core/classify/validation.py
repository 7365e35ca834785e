from .metrics import positive_code as positive_code  # TEMPORARY re-export
