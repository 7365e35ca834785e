from .metrics import calibration_curve as calibration_curve  # TEMPORARY re-export
from .metrics import predictive_values as predictive_values  # TEMPORARY re-export
from .metrics import roc_points as roc_points  # TEMPORARY re-export
