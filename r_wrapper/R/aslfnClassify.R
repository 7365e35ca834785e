#' Train and cross-validate a classifier of samples
#'
#' Filters the features by Goodman and Kruskal's gamma, builds a hidden layer from them and fits
#' the output weights by ridge regression. Every step is repeated within each fold, so the
#' accuracy is an honest one. Gaps need not be filled first, and should not be: filling would let
#' the test samples inform the training ones. Cells that [eelmImpute()] has filled count as gaps.
#'
#' @inheritParams eelmImpute
#' @param label The classes: a column's name or a value for each sample. A named vector is matched
#'   to the samples by name. Samples with `NA` are classified by the final model.
#' @param ... Named options:
#'   * `max_features`: choose a signature of at most this many features, anew in each fold.
#'   * `scale`: as for [eelmImpute()]. `"auto"` models raw intensities as logs.
#'   * `cv`: the number of folds.
#'   * `method`: `"auto"` or `"paper"`.
#'   * `alpha`: the level of the feature filter.
#'   * `n_hidden`: the number of hidden nodes. By default it follows from the data.
#'   * `priors`: `"empirical"` or a named vector. By default the classes are equally likely.
#'   * `n_permutations`: how often to shuffle the labels, for a p-value of the accuracy.
#'   * `rng`: the seed.
#' @param groups Samples that belong together, such as those of one patient, and are never split
#'   across folds: a column's name or a value for each sample.
#' @param batch_key Batches or sites. The classes are learnt within them, and each is also
#'   tested by a model of the others: a
#'   column's name or a value for each sample.
#' @param positive The class whose sensitivity, specificity and predictive values come first.
#'   By default there is none, unless the labels are logical, or 1 and 0.
#' @param report The path of a self-contained HTML page to write, or `NULL` for none.
#' @param mask_obs The samples to use: a logical column's name or a logical vector. The others
#'   get no class.
#' @param explain `TRUE` gives each feature's part in the log odds of each call over its
#'   `runner_up`, as the matrix `contribution` of features by samples. With the `baseline` they add
#'   up to the log odds. `reasons` names the three largest.
#'
#' @return An `aslfnFit`, which survives [saveRDS()] and has `print()`, `summary()`,
#'   [predict()][predict.aslfnFit] and `plot()` methods. It is a list of
#'   * `samples`: each sample's `label`, `fold`, predicted `class`, its `confidence` and
#'   `typicality`, and flags. With `explain`, the fit also has `contribution`.
#'   * `probabilities`: samples by classes, out of fold where the sample has a label.
#'   * `features`: each feature's `gamma`, `pvalue`, whether it was `selected`, and its
#'     `frequency` of selection over the folds. `by_gaps` marks those whose gaps are evidence.
#'   * `class_gamma`, `class_pvalue`: the same for each class against the rest.
#'   * `metrics`: `balanced_accuracy`, the `confusion` table and more.
#'   * `signature`, with `max_features`: the names of its `features`, the `frequency` with which
#'     the folds chose each, its `stability`, and the accuracy `by_size`.
#'   * `batches`, with `batch_key`: the accuracy on each, as it is and aligned.
#'   * `classes`, `n_features`, `params`, and the `model` in the format of [saveModel()].
#'
#' @examplesIf hasEelm() && requireNamespace("ALL", quietly = TRUE)
#' data(ALL, package = "ALL")
#' leukaemia <- ALL[1:1000, ]
#' fit <- aslfnClassify(leukaemia, substr(leukaemia$BT, 1, 1))
#' summary(fit)
#' plot(fit)
#' @export
aslfnClassify <- function(x, label, ..., assay = NULL, groups = NULL, batch_key = NULL,
                          positive = NULL, report = NULL, mask_var = NULL, n_jobs = NULL,
                          mask_obs = NULL, explain = NULL) {
    study <- study_of(x, assay, mask_var, with_text = !is.null(report))
    if (is.null(label)) {
        fail("label must be the name of a column, or a vector.")
    }
    result <- call_python(
        "classify", list(x = study),
        options = as_options(list(...), given(
            positive = as.vector(positive), report = report_path(report), n_jobs = n_jobs,
            explain = explain
        )),
        annotations = as_annotations(
            label = label, groups = groups, batch_key = batch_key, mask_var = mask_var,
            mask_obs = mask_obs
        )
    )
    classes <- as.character(result$classes)
    features <- study$outline$feature_names
    calls <- as_calls(result$calls, classes, study$outline)
    folds <- replace(result$folds + 1L, result$folds < 0, NA)
    as_fit(result, list(
        samples = cbind(label = as_classes(result$labels, classes), fold = folds, calls$samples),
        probabilities = calls$probabilities,
        contribution = calls$contribution,
        features = as_table(result$features, features),
        class_gamma = `dimnames<-`(result$class_gamma, list(features, classes)),
        class_pvalue = `dimnames<-`(result$class_pvalue, list(features, classes)),
        metrics = as_metrics(result$report$metrics, classes),
        signature = as_signature(result$report$signature),
        batches = if (!is.null(batch_key)) list2DF(result$report$batches),
        params = result$report$params
    ))
}

as_signature <- function(signature) {
    if (!is.null(signature)) {
        list(
            features = signature$features,
            frequency = stats::setNames(signature$frequency, signature$features),
            by_gaps = stats::setNames(signature$by_gaps, signature$features),
            stability = signature$stability,
            by_size = data.frame(
                size = signature$sizes, balanced_accuracy = signature$balanced_accuracy,
                ci_low = signature$balanced_accuracy_ci[1, ],
                ci_high = signature$balanced_accuracy_ci[2, ]
            ),
            all_features_balanced_accuracy = signature$all_features_balanced_accuracy
        )
    }
}

# Python counts the classes from 0, and has -1 for none.
as_classes <- function(codes, classes) {
    factor(codes, seq_along(classes) - 1, classes)
}

as_fit <- function(stored, more = list()) {
    about <- list(classes = as.character(stored$classes), format_version = 1L)
    structure(c(more, about, stored[c("n_features", "model")]), class = "aslfnFit")
}

as_table <- function(columns, names) {
    `rownames<-`(list2DF(columns), if (!is.null(names)) make.unique(paste(names)))
}

as_calls <- function(calls, classes, outline) {
    names <- outline$sample_names
    columns <- c(list(class = as_classes(calls$codes, classes)), calls$flags)
    if (!is.null(calls$contribution)) {
        columns$runner_up <- as_classes(calls$runner_up, classes)
        dimnames(calls$contribution) <- list(outline$feature_names, names)
    }
    list(
        samples = as_table(columns, names),
        probabilities = `dimnames<-`(calls$proba, list(names, classes)),
        contribution = calls$contribution
    )
}

as_metrics <- function(metrics, classes) {
    names(metrics$recall) <- names(metrics$support) <- classes
    dimnames(metrics$confusion) <- list(label = classes, predicted = classes)
    metrics$confusion <- as.table(metrics$confusion)
    per_class <- metrics$per_class
    for (name in grep("_ci$", names(per_class), value = TRUE)) {
        colnames(per_class[[name]]) <- c("low", "high")
    }
    metrics$per_class <- do.call(data.frame, c(per_class, list(row.names = classes)))
    names(metrics$per_class) <- sub("_ci.", "_", names(metrics$per_class), fixed = TRUE)
    metrics$roc <- lapply(metrics$roc, list2DF)
    metrics$calibration <- list2DF(metrics$calibration)
    structure(metrics, class = "aslfnMetrics")
}

trained <- function(fit) {
    if (is.null(fit$metrics)) {
        fail("A model's file holds nothing of the training samples. Use predict(fit, newdata).")
    }
    fit
}

#' Share a classifier with Python and the shell
#'
#' The file is the one that `eelm_bio.io.save_model` writes and `eelm_bio.tl.aslfn_predict` and
#' `eelm-bio predict` read. It holds no training sample, and loading it runs no code.
#'
#' @param fit A fit from [aslfnClassify()].
#' @param path The model's file.
#'
#' @return `saveModel()` returns `path`, invisibly. `loadModel()` returns a fit for
#'   [predict()][predict.aslfnFit].
#'
#' @examplesIf hasEelm() && requireNamespace("ALL", quietly = TRUE)
#' data(ALL, package = "ALL")
#' path <- tempfile(fileext = ".h5")
#' saveModel(aslfnClassify(ALL[1:1000, ], substr(ALL$BT, 1, 1)), path)
#' loadModel(path)
#' unlink(path)
#' @export
saveModel <- function(fit, path) {
    if (!inherits(fit, "aslfnFit")) {
        fail("fit must come from aslfnClassify() or loadModel().")
    }
    call_python("save_model", path = absolute_path(path, "path"), model = fit$model)
    invisible(path)
}

#' @rdname saveModel
#' @export
loadModel <- function(path) {
    as_fit(call_python("load_model", path = absolute_path(path, "path")))
}
