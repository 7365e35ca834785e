protein <- sprintf("P%03d", rep(1:100, each = 3))
precursors <- small
exprs(precursors)[1:3, 1:4] <- NA
fData(precursors) <- data.frame(protein, gene = sub("P", "G", protein), row.names = rownames(small))
summarized <- as_summarized(logs = exprs(precursors))
SummarizedExperiment::rowData(summarized) <- fData(precursors)
proteins <- eelmAggregate(precursors, "protein")

rolled_up <- c(
    "adata.var['protein'] = np.arange(300) // 3",
    "adata = eb.pp.aggregate_features(adata, 'protein')",
    "pvalues = eb.tl.differential_test(adata, 'lineage')['pvalue']",
    "eb.pp.eelm_impute(adata)",
    "result = np.r_[pvalues, adata.X.ravel(), adata.layers['eelm'].ravel()]"
)
python <- split(in_python(rolled_up, precursors), rep(1:3, c(100, 4000, 4000)))
names(python) <- c("pvalues", "values", "completed")
pvalues <- function(x, group = small$lineage) eelmTest(x, group)$pvalue

test_that("Bioconductor objects give Python's numbers, also after a fill", {
    expect_equal(as.vector(exprs(proteins)), python$values)
    expect_identical(fData(proteins)[1, c("gene", "n_features")], data.frame(
        gene = "G001", n_features = 3L, row.names = "P001"
    ))
    for (x in list(proteins, eelmAggregate(summarized, "protein"))) {
        expect_equal(pvalues(x), python$pvalues)
        for (filled in list(eelmImpute(x), eelmImpute(eelmImpute(x)))) {
            expect_equal(as.vector(assay_list(filled)$eelm), python$completed)
            expect_equal(pvalues(filled), python$pvalues)
        }
        expect_error(eelmTest(filled, "lineage", assay = "eelm"), "rolled up and then filled")
        expect_error(eelmTest(x, "lineage", assay = "se"), "holds no data")
    }
})

test_that("limma sees the measured values of a filled ExpressionSet, and no others", {
    filled <- eelmImpute(proteins)
    expect_false(anyNA(exprs(filled)))
    expect_identical(eelmImpute(proteins, details = TRUE)$unshrunk, exprs(filled))
    design <- stats::model.matrix(~ small$lineage)
    fit <- function(x) unclass(limma::lmFit(x, design))[c("coefficients", "sigma")]
    expect_equal(fit(filled), fit(exprs(proteins)), ignore_attr = TRUE)
})

test_that("a matrix and a data frame carry their errors", {
    values <- exprs(precursors)
    frame <- data.frame(protein, values, row.names = NULL, check.names = FALSE)
    for (x in list(eelmAggregate(unname(values), protein), eelmAggregate(frame, "protein"))) {
        expect_equal(pvalues(x), python$pvalues)
        expect_equal(pvalues(x[100:1, 40:1], rev(small$lineage)), rev(python$pvalues))
        filled <- eelmImpute(x)
        expect_equal(as.vector(as.matrix(unmarked(filled))), python$completed)
        expect_error(pvalues(filled), "rolled up and then filled")
        expect_error(pvalues(filled[-1, ]), "rolled up and then filled")
        expect_error(pvalues(eelmImpute(filled)), "rolled up and then filled")
    }
})

test_that("a filled table that Python wrote is not tested", {
    table <- data.frame(eelm_shrunk = "True", truth)
    expect_error(pvalues(table), "rolled up and then filled")
})

test_that("the errors follow a renaming, a subset and normalising, or the functions stop", {
    x <- eelmAggregate(exprs(precursors), protein)
    colnames(x) <- paste0("run", 1:40)
    some <- x[, -1]
    colnames(some) <- paste0("sample", 1:39)
    expect_equal(pvalues(some, small$lineage[-1]), pvalues(proteins[, -1], "lineage"))
    expect_equal(pvalues(filterMissing(normalizeSamples(x))), python$pvalues, tolerance = 1e-2)
    expect_error(pvalues(rbind(x, other = x[2, ])), "standard errors have not followed")
})

test_that("a data frame's first column makes no precursor a shared one", {
    frame <- data.frame(gene = "G", protein, exprs(precursors), row.names = NULL)
    expect_identical(dim(eelmAggregate(frame, "protein")), c(100L, 41L))
    expect_error(eelmAggregate(frame, "proteins"), "no such column")
    expect_error(eelmAggregate(frame, protein[-1]), "all 300 features")
})
