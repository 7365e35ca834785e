#' Compare imputers on your own data
#'
#' Hides observed values, has each method fill them, and scores the result by its normalised root
#' mean squared error (NRMSE). Printing the result leads with the verdict in plain words.
#' Cells that [eelmImpute()] has filled count as gaps.
#'
#' @inheritParams eelmImpute
#' @param ... Named options:
#'   * `methods`: some of `"eelm"`, `"eelm_paper"`, `"mean"`, `"knn"`, `"svd"`, `"bpca"`, `"lls"`,
#'     `"slls"` and `"iwlls"`, which all run by default; and `"downshift"`, `"minprob"`, `"qrilc"`
#'     and `"half_min"`, which join them where low values go missing.
#'   * `rates`: the shares of the observed values to hide.
#'   * `n_repeats`: how often to hide each share.
#'   * `pattern`: `"random"`, or `"data"` to follow the data's own pattern of gaps. The default,
#'     `"auto"`, takes `"data"` where low values go missing.
#'   * `max_features`: a larger matrix is compared on a sample of this many features.
#'   * `missing_values`, `scale` and `rng`: as for [eelmImpute()].
#' @param report The path of a self-contained HTML page to write, or `NULL` for none.
#'
#' @return A data frame with the columns `method`, `rate`, `repeat`, `nrmse` and `seconds`, and
#'   the attribute `verdict`.
#'
#' @examplesIf hasEelm() && requireNamespace("Biobase", quietly = TRUE)
#' data(sample.ExpressionSet, package = "Biobase")
#' compareImputers(sample.ExpressionSet, methods = c("eelm", "knn", "mean"), rates = 0.05)
#' @export
compareImputers <- function(x, ..., report = NULL, assay = NULL, batch_key = NULL,
                            mask_var = NULL, n_jobs = NULL) {
    result <- call_python(
        "compare", list(x = study_of(x, assay, mask_var)),
        options = as_options(list(...), given(report = report_path(report), n_jobs = n_jobs)),
        annotations = as_annotations(batch_key = batch_key, mask_var = mask_var)
    )
    class <- c("eelmComparison", "data.frame")
    structure(list2DF(result$table), verdict = result$verdict, class = class)
}

#' @export
print.eelmComparison <- function(x, ...) {
    if (!is.null(attr(x, "verdict"))) {
        writeLines(c(strwrap(attr(x, "verdict")), ""))
    }
    NextMethod()
}
