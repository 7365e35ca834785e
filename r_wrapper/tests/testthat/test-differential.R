test_that("the test gives Python's result, before and after filling", {
    table <- eelmTest(small, "lineage")
    expected <- in_python("result = eb.tl.differential_test(adata, 'lineage').pvalue")
    expect_equal(table$pvalue, expected)
    expect_identical(rownames(table), featureNames(small))
    expect_identical(unique(table$contrast), "T vs B")
    expect_equal(eelmTest(eelmImpute(small), "lineage")$pvalue, table$pvalue)
    expect_equal(eelmTest(eelmImpute(as_summarized(gappy)), "lineage", assay = "eelm"), table)
    # These name the group's column, which a vector lacks.
    expect_equal(eelmTest(gappy, small$lineage), table, ignore_attr = c("design", "methods"))
})

test_that("formulas and covariates give limma's result on complete data", {
    sheet <- data.frame(arm = factor(rep(c("z", "a"), 20), c("z", "a")), dose = sin(1:40))
    moderated <- function(formula, coef) {
        fit <- limma::lmFit(truth, model.matrix(formula, sheet))
        unname(limma::eBayes(fit, trend = TRUE)$p.value[, coef])
    }
    ours <- function(...) eelmTest(truth, ..., normalize = FALSE)
    crossed <- ours(design = ~ arm * dose, coef = "arma:dose", samples = sheet)
    expect_equal(crossed$pvalue, moderated(~ arm * dose, 4), tolerance = 1e-6)
    adjusted <- ours(sheet$arm, covariates = sheet["dose"])
    expect_identical(adjusted$contrast[1], "a vs z")
    expect_equal(adjusted$pvalue, moderated(~ arm + dose, 2), tolerance = 1e-6)
    rownames(sheet) <- colnames(truth)
    slope <- ours("dose", covariates = "arm", samples = sheet[40:1, ])
    expect_equal(slope$pvalue, moderated(~ arm + dose, 3), tolerance = 1e-6)
})

test_that("several groups give a long table with annotations, and a report", {
    withr::local_dir(withr::local_tempdir())
    frame <- data.frame(id = rownames(gappy), symbol = paste0("G", 1:300), gappy, row.names = NULL)
    group <- c(NA, rep(c("a", "b", "c"), 13))
    table <- eelmTest(frame, group, report = "report.html")
    expect_identical(unique(table$contrast), c("b vs a", "c vs a", "c vs b"))
    expect_identical(table$symbol, rep(frame$symbol, 3))
    expect_identical(unname(is.na(attr(table, "loadings"))), is.na(group))
    expect_true(any(grepl("c vs b", readLines("report.html", warn = FALSE))))
    chosen <- eelmTest(frame, group, contrasts = list(c("c", "b")))
    expect_equal(chosen$pvalue, table$pvalue[601:900])
})

test_that("mistakes are named", {
    expect_error(eelmTest(small, "lineage", batch_key = sin(1:40)), "continuous")
    expect_error(eelmTest(small, "lineage", covariates = "weight"), "no such column")
    expect_error(eelmTest(small, "lineage", lfc = 1), "no option 'lfc'")
    expect_error(eelmTest(gappy, design = ~lineage), "data frame as samples")
})

test_that("samples are normalised and features filtered as in Python", {
    normalized <- normalizeSamples(small)
    expected <- in_python("eb.pp.normalize_samples(adata); result = adata.obs['loading']")
    expect_equal(normalized$loading, expected)
    expect_equal(exprs(normalized), sweep(gappy, 2, expected))
    expect_equal(normalizeSamples(gappy), exprs(normalized))
    expect_equal(normalizeSamples(eelmImpute(as_summarized(gappy)))$loading, expected)
    valid <- rowsum(t(!is.na(gappy)) + 0, small$lineage)
    kept <- filterMissing(eelmImpute(small), 20, "lineage")
    expect_identical(featureNames(kept), names(which(colSums(valid == 20) > 0)))
})

test_that("sheets, covariates and named vectors are joined by name, or refused", {
    sheet <- data.frame(run = colnames(gappy), arm = small$lineage, dose = sin(1:40))
    expected <- eelmTest(gappy, sheet$arm, covariates = sheet["dose"])
    shuffled <- sheet[withr::with_seed(1, sample(40)), ]
    renumbered <- `rownames<-`(shuffled, NULL)
    named <- `rownames<-`(shuffled[-1], shuffled$run)
    for (each in list(shuffled, renumbered, named, S4Vectors::DataFrame(renumbered))) {
        expect_identical(eelmTest(gappy, "arm", covariates = "dose", samples = each), expected,
            ignore_attr = c("steps", "design", "methods")
        )
    }
    arm <- stats::setNames(shuffled$arm, shuffled$run)
    for (each in list(renumbered[-2], named["dose"])) {
        expect_identical(eelmTest(gappy, arm, covariates = each), expected)
    }
    by_position <- eelmTest(unname(gappy), "arm", covariates = "dose", samples = sheet)
    expect_identical(by_position$pvalue, expected$pvalue)

    renumbered$run[3] <- "typo"
    expect_error(eelmTest(gappy, "arm", samples = renumbered), "typo")
    renumbered$run <- paste0("other", 1:40)
    expect_error(eelmTest(gappy, "arm", samples = renumbered), "other1")
    expect_error(eelmTest(gappy, stats::setNames(arm, renumbered$run)), "other1.*unname")
    expect_error(eelmTest(gappy, arm, mask_var = c(a = TRUE, b = FALSE)), "names of mask_var")
})

test_that("the test takes the assay and the batches that Python takes", {
    x <- as_summarized(other = 0 * gappy + truth[300:1, ], log = gappy)
    x$plate <- rep(c("a", "b"), 20)
    expected <- eelmTest(x, "lineage", assay = "log", batch_key = "plate")$pvalue
    recorded <- eelmImpute(x, assay = 2, batch_key = "plate")
    expect_equal(eelmTest(recorded, "lineage")$pvalue, expected)
    unrecorded <- eelmImpute(x, assay = "log", batch_key = x$plate)
    expect_equal(eelmTest(unrecorded, "lineage")$pvalue, eelmTest(small, "lineage")$pvalue)
})

test_that("logical groups keep R's spelling", {
    expect_identical(eelmTest(gappy, small$lineage == "T")$contrast[1], "TRUE vs FALSE")
    reversed <- eelmTest(gappy, small$lineage == "T", reference = TRUE)
    expect_identical(reversed$contrast[1], "FALSE vs TRUE")
})

test_that("numbers that look like the samples' names reorder nothing", {
    arm <- small$lineage
    run <- withr::with_seed(1, sample(40))
    sheet <- data.frame(arm, run)
    pvalues <- function(...) eelmTest(...)$pvalue
    adjusted <- pvalues(gappy, arm, covariates = run)
    for (names in list(1:40, paste0("X", 1:40))) {
        x <- `colnames<-`(gappy, names)
        expect_identical(pvalues(x, arm, covariates = run), adjusted)
        expect_identical(pvalues(x, arm, covariates = sheet["run"]), adjusted)
        expect_identical(
            pvalues(x, arm, covariates = data.frame(run = 1:40)),
            pvalues(gappy, arm, covariates = 1:40)
        )
        expect_error(eelmTest(x, "arm", samples = sheet), "'run'.*'sample'.*row names")
        named <- `rownames<-`(sheet, colnames(x))
        expect_identical(pvalues(x, "arm", covariates = "run", samples = named), adjusted)
        keyed <- data.frame(sample = 1:40, run)[40:1, ]
        expect_identical(pvalues(x, arm, covariates = `rownames<-`(keyed, NULL)), adjusted)
        expect_error(eelmTest(x, stats::setNames(run, paste0("other", 1:40))), "other1.*unname")
    }
    expect_error(eelmTest(gappy, "arm", samples = sheet[run, ]), "rownames\\(sheet\\) <- NULL")
})

test_that("the rank is an integer, and the samples' values stay behind", {
    table <- eelmTest(small, "lineage")
    expected <- in_python("result = eb.tl.differential_test(adata, 'lineage')['rank']")
    expect_identical(table$rank, as.integer(expected))
    expect_type(table$effect_shrunk, "double")
    expect_null(attr(table, "values"))
})

test_that("a matrix of ratios is tested against zero without a sheet", {
    withr::local_dir(withr::local_tempdir())
    ratios <- truth[, 1:5] - truth[, 6:10]
    table <- eelmTest(ratios, design = ~1, normalize = FALSE, report = "report.html")
    expected <- limma::eBayes(limma::lmFit(ratios), trend = TRUE)
    expect_equal(table$effect, unname(expected$coefficients[, 1]))
    expect_equal(table$pvalue, unname(expected$p.value[, 1]), tolerance = 1e-6)
    expect_true(file.exists("report.html"))
})
