from . import fingerprint  # noqa: F401  # TEMPORARY re-export
