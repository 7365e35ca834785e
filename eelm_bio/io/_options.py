from .text.options import ReadOptions as ReadOptions  # TEMPORARY re-export
