filled <- eelmImpute(gappy, details = TRUE)

test_that("values and error bars equal Python's, bit for bit", {
    paper <- eelmImpute(gappy, method = "paper", n_models = 10, ridge = 1 / 3, rng = 7)
    expected <- in_python(c(
        "eb.pp.eelm_impute(adata)",
        "eb.pp.eelm_impute(adata, key_added='p', method='paper', n_models=10, ridge=1/3, rng=7)",
        "result = [adata.layers[name] for name in ('eelm', 'eelm_sd', 'p')]"
    ))
    expect_identical(c(filled$values, filled$sd, paper), expected)
})

test_that("a matrix comes back with its marks, and nearer the truth than its row means", {
    result <- eelmImpute(gappy)
    gaps <- is.na(gappy)
    expect_identical(attributes(unmarked(result)), attributes(gappy))
    expect_identical(eelmFills(result), gaps)
    expect_identical(result[!gaps], gappy[!gaps])
    error <- function(guess) sqrt(mean((guess - truth)[gaps]^2))
    expect_lt(error(result), 0.8 * error(rowMeans(gappy, na.rm = TRUE)))
})

test_that("integer, sparse and nameless matrices work", {
    counts <- unname(round(gappy * 10))
    expected <- eelmImpute(counts)
    expect_null(dimnames(expected))
    expect_identical(eelmImpute(`storage.mode<-`(counts, "integer")), expected)
    expect_identical(eelmImpute(Matrix::Matrix(counts, sparse = TRUE)), expected)
    expect_identical(dim(suppressWarnings(eelmImpute(gappy[2, , drop = FALSE]))), c(1L, 40L))
})

test_that("a sparse matrix that cannot be made dense is refused", {
    huge <- Matrix::sparseMatrix(1, 1, x = NA_real_, dims = c(1e7, 1e6))
    expect_error(eelmImpute(huge), "needs about 160000 GB")
})

test_that("a data frame keeps its other columns", {
    table <- data.frame(id = rownames(gappy), gappy, note = "x", check.names = FALSE)
    result <- eelmImpute(table)
    expect_identical(result[c("id", "note")], table[c("id", "note")])
    expect_identical(unmarked(as.matrix(result[colnames(gappy)])), filled$values)
    coded <- eelmImpute(cbind(table, entrez = c(NA, 102:400)))
    expect_identical(unmarked(coded), unmarked(cbind(result, entrez = c(NA, 102:400))))
    table[[2]] <- ifelse(is.na(table[[2]]), "Filtered", table[[2]])
    expect_error(eelmImpute(table), "numbers as text: '01005'")
})

test_that("an ExpressionSet gains assays and keeps all else", {
    x <- bundled("sample.ExpressionSet", "Biobase")
    exprs(x) <- with_gaps(exprs(x))
    x$visits <- as.list(seq_len(ncol(x)))
    result <- eelmImpute(x)
    expect_true(validObject(result))
    x$eelm_n_filled <- as.integer(colSums(is.na(exprs(x))))
    for (part in c(phenoData, featureData, experimentData, annotation, protocolData)) {
        expect_identical(part(result), part(x))
    }
    assays <- assayData(result)
    expect_identical(assays$se.exprs, assayData(x)$se.exprs)
    expect_identical(assays$exprs, unmarked(eelmImpute(exprs(x))))
    expect_identical(assays$eelm_mask, is.na(exprs(x)))
    expect_identical(assays$eelm_sd > 0, assays$eelm_mask)
    expect_identical(eelmReport(result)$n_filled, sum(is.na(exprs(x))))
})

test_that("the caller's object is never modified", {
    for (mode in c("lockedEnvironment", "environment", "list")) {
        x <- small[, ]
        storageMode(x) <- mode
        expect_identical(exprs(eelmImpute(x)), filled$values)
        expect_identical(as.list(assayData(x)), list(exprs = gappy))
    }
})

test_that("a SummarizedExperiment gains assays and keeps its class", {
    loadNamespace("SingleCellExperiment")
    x <- as_summarized(raw = 2^gappy, log = gappy)
    for (x in list(x, methods::as(x, "SingleCellExperiment"))) {
        result <- eelmImpute(x, assay = "log")
        expect_identical(class(result), class(x))
        expect_identical(SummarizedExperiment::colData(result), SummarizedExperiment::colData(x))
        expect_identical(as.list(SummarizedExperiment::assays(result)), list(
            raw = 2^gappy, log = gappy, eelm = filled$values, eelm_mask = filled$mask,
            eelm_sd = filled$sd, weights = filled$weights
        ))
    }
})

test_that("the user's weights are combined with ours", {
    x <- small
    assayDataElement(x, "weights") <- truth / 10 + 0 * gappy
    expect_identical(assayData(eelmImpute(x))$weights, replace(truth / 10, is.na(gappy), 0))
})

test_that("a second call remembers what the first one filled", {
    once <- eelmImpute(small)
    expect_identical(
        as.list(assayData(eelmImpute(once)), sorted = TRUE), as.list(assayData(once), sorted = TRUE)
    )
})

test_that("limma keeps its false-positive rate beside real effects", {
    withr::local_seed(2)
    group <- rep(0:1, each = 6)
    effect <- c(stats::rnorm(1000, sd = 2), numeric(4000))
    values <- stats::rnorm(5000, 8) + outer(effect, group) + stats::rnorm(60000, sd = 0.5)
    result <- eelmImpute(ExpressionSet(with_gaps(values, 0.2)))
    fit <- limma::eBayes(suppressWarnings(limma::lmFit(result, cbind(1, group))))
    called <- fit$p.value[, "group"] < 0.05
    expect_lt(mean(called[effect == 0], na.rm = TRUE), 0.065)
    expect_gt(mean(called[abs(effect) > 1.5], na.rm = TRUE), 0.95)
})

test_that("options reach Python in R's spelling", {
    values <- function(...) unmarked(eelmImpute(...))
    logged <- replace(gappy, is.na(gappy), -Inf)
    expect_identical(values(logged, missing_values = c(-Inf, 0)), filled$values)
    expect_identical(values(gappy, missing_values = NA), filled$values)
    expect_equal(max(eelmImpute(gappy, bounds = c(NA, 6))[is.na(gappy)]), 6)
    expect_identical(values(gappy, bounds = NULL), values(gappy, bounds = c(-Inf, Inf)))
    expect_identical(
        exprs(eelmImpute(small, batch_key = "lineage")),
        values(gappy, batch_key = small$lineage)
    )
})

test_that("masked and flagged features are left alone", {
    x <- small
    fData(x)$decoy <- seq_len(nrow(x)) <= 50
    result <- exprs(eelmImpute(x))
    expect_identical(result, unmarked(eelmImpute(gappy, mask_var = !fData(x)$decoy)))
    expect_true(identical(result[1:50, ], gappy[1:50, ]))
    expect_false(anyNA(result[-(1:50), ]))
})

test_that("a wrong argument gets an error that lists what exists", {
    expect_error(eelmImpute(small, assay = "log"), "no assay 'log'.*'exprs'")
    expect_error(eelmImpute(small, batch_key = "plate"), "'plate'.*'cod', 'diagnosis'")
    expect_error(eelmImpute(gappy, batch_key = "plate"), "all 40 samples")
    expect_error(eelmImpute(gappy, k = 10), "no option 'k'.*'n_neighbors'")
    expect_error(eelmImpute(gappy, 10), "Name each option")
    expect_error(eelmImpute(gappy, bounds = c(2, 1)), "=c[(]2, 1[)] must be .*'auto', bounds=NULL")
    expect_error(eelmImpute(gappy * NA), "Check assay=")
    expect_error(eelmImpute(list(1)), "Expected a matrix.*not 'list'")
    expect_error(eelmImpute(matrix("a")), "matrix of numbers")
})
