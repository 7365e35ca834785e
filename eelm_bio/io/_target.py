# TEMPORARY re-export
from eelm_bio._runtime.atomic import replacing as writing

from ._paths import check_ending, check_target, files_of

__all__ = ["check_ending", "check_target", "files_of", "writing"]
