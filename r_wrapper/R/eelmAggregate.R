#' Roll precursors up to proteins
#'
#' Gives each protein in each run a robust, weighted mean of its precursors, with a standard error
#' and the number of precursors seen. [eelmTest()] and [eelmImpute()] then weigh each value by what
#' it rests on. No group labels are used, and the samples need no normalising first. It also takes
#' peptides to sites, or probes to genes. The result is that of `eelm_bio.pp.aggregate_features`.
#'
#' [eelmImpute()] shrinks a roll-up's measured values too, as far as their errors allow, and a test
#' of those would find too much. So they go to the assay `eelm`, which [eelmTest()] passes over, and
#' `exprs()` gets only the fills, which have no weight in limma. A filled matrix or data frame holds
#' the shrunken values, and [eelmTest()] refuses it: test it before filling.
#'
#' @inheritParams eelmImpute
#' @param key Each feature's protein: the name of a column of the features' annotations, or a
#'   vector. A group such as `"P1;P2"` is a protein of its own. Features without a protein are left
#'   out, as are those that are repeated under several.
#' @param ... Named options: `scale` and `missing_values`, as for [eelmImpute()].
#' @param mask_var The features to use: a logical column's name or a logical vector. By default all
#'   but the decoys. Contaminants are rolled up, and stay flagged.
#'
#' @return An object of the kind of `x` with a row for each protein, in the same units, and `NA`
#'   where a run has none of its precursors. It keeps the annotations that are the same throughout
#'   each protein. An ExpressionSet or SummarizedExperiment has the further assays `se` (on the log2
#'   scale) and `n_features`, and the features' column `n_features`. A matrix or data frame carries
#'   those two matrices [in its marks][eelmFills].
#'
#' @examplesIf hasEelm()
#' protein <- rep(paste0("P", 1:60), each = 3)
#' precursors <- matrix(rnorm(180 * 6, rnorm(180, 20, 2), 0.3), 180)
#' precursors[1:9, 4:6] <- precursors[1:9, 4:6] + 2
#' proteins <- eelmAggregate(precursors, protein)
#' head(eelmTest(proteins, rep(c("control", "treated"), each = 3))[c("effect", "qvalue")])
#' @export
eelmAggregate <- function(x, key, ..., assay = NULL, mask_var = NULL, n_jobs = NULL) {
    if (missing(key) || is.null(key)) {
        fail("key must name the column that holds each feature's protein, or be a vector of them.")
    }
    result <- call_python(
        "aggregate_features", list(x = study_of(x, assay, with_all = TRUE)),
        options = as_options(list(...), given(n_jobs = n_jobs)),
        annotations = as_annotations(key = key, mask_var = mask_var),
        names_from_column = has_names_in_column(x)
    )
    as_aggregation(x, result)
}
