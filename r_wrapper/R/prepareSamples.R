#' Normalise the samples' loading
#'
#' Gives each sample one factor, or one offset if the values are logs, such that the steady features
#' agree. A large minority that changes in one direction does not move them. [eelmTest()] does this
#' by itself; use this function before filling or plotting. It corrects neither batches nor drift.
#'
#' @inheritParams eelmImpute
#' @param scale `"log"` and `"counts"` divide by a factor, and `"linear"` subtracts an offset.
#'   By default the values decide.
#' @param missing_values Numbers that stand for a gap besides `NA`. They stay as they are.
#' @param mask_obs The samples to normalise: a logical column's name or a logical vector.
#' @param mask_var The features to go by, likewise. All features are changed.
#' @param group The groups, such as baits and controls: a column's name or a value for each sample.
#'   By default the samples are grouped by their likeness.
#' @param group_shift What to do where one group is higher throughout. By default that is removed
#'   if it is loading and kept if it is enrichment, and an error says if the data cannot tell.
#'   `"keep"` normalises within the groups only, and `"remove"` takes it for loading.
#'
#' @return An object like `x`, in the same units. The samples of a Bioconductor object gain the
#'   column `loading`: the offset, or log2 of the factor.
#'
#' @examplesIf hasEelm()
#' logs <- matrix(rnorm(600, rep(1:100, 6), 0.1), 100) + rep(c(0, 1), each = 300)
#' colMeans(normalizeSamples(logs))
#' @export
normalizeSamples <- function(x, scale = NULL, missing_values = NULL, assay = NULL,
                             mask_obs = NULL, mask_var = NULL, group = NULL, group_shift = NULL) {
    result <- call_python(
        "normalize_samples", list(x = study_of(x, assay, mask_var)),
        options = as_options(given(
            scale = scale, missing_values = missing_values, group_shift = group_shift
        )),
        annotations = as_annotations(mask_obs = mask_obs, mask_var = mask_var, group = group)
    )
    x <- with_metadata(with_values(x, result$source, result$values), result$metadata)
    if (is_bioconductor(x)) {
        x$loading <- result$loadings
    }
    x
}

#' Drop features with too few valid values
#'
#' With `group`, a feature stays if one group has enough measured values, so one that is off in the
#' other groups is kept. Cells that [eelmImpute()] has filled do not count.
#'
#' @inheritParams eelmImpute
#' @param min_valid The number of values that a feature needs or, if below 1, the share of samples.
#'   By default 2.
#' @param group The groups: a column's name or a value for each sample. By default there is one.
#' @param mode `"any"`, the default: in at least one group. `"all"`: in each group.
#' @param missing_values Numbers that stand for a gap besides `NA`.
#' @param scale What the values are, as for [eelmImpute()]. It tells whether zeros are gaps.
#'
#' @return The rows of `x` that are kept.
#'
#' @examplesIf hasEelm()
#' values <- rbind(off = c(5.1, 5.3, NA, NA), sparse = c(4.2, NA, 4.4, NA))
#' filterMissing(values, min_valid = 2, group = c("a", "a", "b", "b"))
#' @export
filterMissing <- function(x, min_valid = NULL, group = NULL, mode = NULL, missing_values = NULL,
                          assay = NULL, scale = NULL) {
    result <- call_python(
        "filter_missing", list(x = study_of(x, assay)),
        options = as_options(given(
            min_valid = min_valid, mode = mode, missing_values = missing_values, scale = scale
        )),
        annotations = as_annotations(group = group)
    )
    with_metadata(with_current_marks(x)[result$kept, , drop = FALSE], result$metadata)
}
