from .features import top_markers as top_markers  # TEMPORARY re-export
