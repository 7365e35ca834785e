#' Look at a classifier
#'
#' `print()` gives the cross-validated accuracy. `summary()` adds the confusion table and the
#' features with the strongest evidence, and `plot()` draws those two or the other panels. The
#' scores from [predict()][predict.aslfnFit] with `label` print and plot likewise.
#'
#' @param x,object A fit from [aslfnClassify()], or its scores.
#' @param n_features How many features to show.
#' @param which The panels to draw: `"confusion"`, `"roc"`, `"calibration"` and, for a fit,
#'   `"features"`, `"signature"` and `"stability"`.
#' @param ... Not used.
#'
#' @return `summary()` returns a list with the `metrics` and the top `features`. The others return
#'   `x`, invisibly.
#'
#' @examplesIf hasEelm() && requireNamespace("ALL", quietly = TRUE)
#' data(ALL, package = "ALL")
#' fit <- aslfnClassify(ALL[1:1000, ], substr(ALL$BT, 1, 1))
#' summary(fit, n_features = 3)
#' plot(fit, which = "features")
#' @name aslfnFit
NULL

#' @rdname aslfnFit
#' @export
print.aslfnFit <- function(x, ...) {
    cat("aSLFN classifier on ", x$n_features, " features\n", sep = "")
    cat("Classes: ", toString(x$classes), "\n", sep = "")
    if (!is.null(x$metrics)) {
        print_accuracy(x$metrics)
    }
    if (!is.null(x$signature)) {
        writeLines(strwrap(exdent = 2, sprintf(
            "Signature: %s (two folds share %.0f%% of theirs)",
            toString(x$signature$features), 100 * x$signature$stability
        )))
    }
    invisible(x)
}

print_accuracy <- function(metrics, what = "Cross-validated balanced accuracy") {
    cat(sprintf(
        "%s: %.3f (95%% interval %.3f to %.3f, chance %.3f)\n", what,
        metrics$balanced_accuracy, metrics$balanced_accuracy_ci[1],
        metrics$balanced_accuracy_ci[2], metrics$chance
    ))
    if (!is.null(metrics$batch_balanced_accuracy)) {
        cat(sprintf(
            "Leaving each batch out: %.3f, and %.3f with it aligned as a new cohort\n",
            metrics$batch_balanced_accuracy, metrics$aligned_batch_balanced_accuracy
        ))
    }
}

#' @rdname aslfnFit
#' @export
print.aslfnMetrics <- function(x, ...) {
    print_accuracy(x, "Balanced accuracy")
    cat("\n")
    print(x$confusion)
    scores <- c("sensitivity", "specificity", "ppv", "npv", "auc")
    shown <- vapply(scores, function(score) {
        columns <- x$per_class[paste0(score, c("", "_low", "_high"))]
        do.call(sprintf, c("%.2f (%.2f, %.2f)", unname(columns)))
    }, character(nrow(x$per_class)))
    rownames(shown) <- rownames(x$per_class)
    cat("\nEach class against the rest, with 95% intervals:\n")
    print(t(shown[order(!rownames(shown) %in% x$positive), ]), quote = FALSE)
    cat(sprintf("\nCalibration error: %.3f\n", x$calibration_error))
    invisible(x)
}

#' @rdname aslfnFit
#' @export
summary.aslfnFit <- function(object, n_features = 10, ...) {
    features <- trained(object)$features
    top <- utils::head(order(features$pvalue), n_features)
    structure(list(metrics = object$metrics, features = features[top, ]), class = "aslfnSummary")
}

#' @export
print.aslfnSummary <- function(x, ...) {
    print_accuracy(x$metrics)
    cat("\n")
    print(x$metrics$confusion)
    cat("\nFeatures with the strongest evidence:\n")
    print(x$features, digits = 3)
    invisible(x)
}

#' @rdname aslfnFit
#' @export
plot.aslfnFit <- function(x, which = c("confusion", "features"), n_features = 10, ...) {
    panels <- c(score_panels(trained(x)$metrics), list(
        features = function() plot_features(summary(x, n_features)$features),
        signature = function() plot_signature(x$signature, x$metrics$chance),
        stability = function() plot_stability(x$signature)
    ))
    draw_panels(panels, which)
    invisible(x)
}

#' @rdname aslfnFit
#' @export
plot.aslfnMetrics <- function(x, which = c("confusion", "roc", "calibration"), ...) {
    draw_panels(score_panels(x), which)
    invisible(x)
}

score_panels <- function(metrics) {
    curve <- function(name) {
        if (is.null(metrics[[name]])) {
            fail("This fit is from an earlier release, and holds no curves. Train it again.")
        }
        metrics[[name]]
    }
    list(
        confusion = function() plot_confusion(metrics$confusion),
        roc = function() plot_roc(curve("roc")),
        calibration = function() plot_calibration(curve("calibration"))
    )
}

draw_panels <- function(panels, which) {
    which <- match.arg(which, names(panels), several.ok = TRUE)
    if (length(which) > 1) {
        withr::local_par(mfrow = rev(grDevices::n2mfrow(length(which))))
    }
    for (name in which) {
        panels[[name]]()
    }
}

unit_square <- function(x = 0:1, y = 0:1, ...) {
    graphics::plot(x, y, type = "l", lty = 2, col = "grey", las = 1, ...)
}

plot_roc <- function(curves) {
    unit_square(xlab = "False positive rate", ylab = "True positive rate", main = "ROC")
    colours <- grDevices::hcl.colors(length(curves), "Dark 3")
    Map(graphics::lines, curves, col = colours, lwd = 2)
    if (length(curves) > 0) {
        graphics::legend("bottomright", names(curves), col = colours, lwd = 2, bty = "n")
    }
}

plot_calibration <- function(bins) {
    # A fit that an earlier release saved has its shares weighted to lie on the diagonal.
    expected <- if (is.null(bins$expected)) bins$predicted else bins$expected
    unit_square(
        c(0, bins$predicted, 1), c(0, expected, 1),
        xlab = "Predicted probability", ylab = "Share observed", main = "Calibration"
    )
    graphics::lines(bins$predicted, bins$observed, type = "b", pch = 19, col = "steelblue4")
}

check_signature <- function(signature) {
    if (is.null(signature)) {
        fail("This fit has no signature. Train it with max_features.")
    }
}

plot_stability <- function(signature) {
    check_signature(signature)
    withr::local_par(mar = c(4.5, margin_for(signature$features), 3, 1))
    graphics::barplot(
        rev(signature$frequency),
        horiz = TRUE, xlim = c(0, 1), las = 1, col = "steelblue4", border = NA,
        xlab = "Share of the folds that chose it", main = "Stability"
    )
    hatch_gaps(signature$frequency, signature$by_gaps)
}

plot_signature <- function(signature, chance) {
    check_signature(signature)
    sizes <- signature$by_size
    graphics::plot(
        sizes$size, sizes$balanced_accuracy,
        type = "b", log = "x", ylim = c(0, 1), pch = 19, col = "steelblue4", las = 1,
        xlab = "Features in the signature", ylab = "Balanced accuracy", main = "Signature"
    )
    graphics::segments(sizes$size, sizes$ci_low, y1 = sizes$ci_high, col = "steelblue4")
    graphics::abline(h = c(signature$all_features_balanced_accuracy, chance), lty = 1:2)
    graphics::legend("bottomright", c("all features", "chance"), lty = 1:2, bty = "n")
}

# In lines of text, and never so wide that no room is left to draw.
margin_for <- function(labels) {
    inches <- min(max(graphics::strwidth(labels, "inches")), min(graphics::par("fin")) / 3)
    inches / graphics::par("csi") + 1.5
}

plot_confusion <- function(counts) {
    classes <- rownames(counts)
    at <- seq_along(classes)
    shares <- proportions(counts, 1)
    margin <- margin_for(classes)
    withr::local_par(mar = c(margin + 1.5, margin + 1.5, 3, 1))
    graphics::image(
        at, at, t(shares),
        zlim = c(0, 1), ylim = c(length(at) + 0.5, 0.5), axes = FALSE, ann = FALSE,
        col = grDevices::hcl.colors(50, "Blues 3", rev = TRUE)
    )
    graphics::text(col(counts), row(counts), counts, col = ifelse(shares > 0.5, "white", "black"))
    for (side in 1:2) {
        graphics::axis(side, at, classes, tick = FALSE, las = 2)
    }
    graphics::box()
    graphics::title("Calls")
    graphics::title(xlab = "Predicted", ylab = "Label", line = margin)
}

plot_features <- function(features) {
    withr::local_par(mar = c(4.5, margin_for(rownames(features)), 3, 1))
    graphics::barplot(
        rev(features$gamma),
        names.arg = rev(rownames(features)), horiz = TRUE, las = 1, xlim = c(-1, 1),
        col = "steelblue4", border = NA, xlab = "Goodman-Kruskal gamma", main = "Top features"
    )
    hatch_gaps(features$gamma, features$by_gaps)
}

hatch_gaps <- function(values, by_gaps) {
    if (any(by_gaps)) {
        graphics::barplot(
            rev(unname(values * by_gaps)),
            horiz = TRUE, add = TRUE, axes = FALSE, density = 20, col = "white", border = NA
        )
        graphics::mtext("Hatched: its gaps are evidence", cex = 0.8)
    }
}
