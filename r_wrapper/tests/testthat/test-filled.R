gaps <- is.na(gappy)
filled_set <- eelmImpute(small)
filled_se <- eelmImpute(as_summarized(log = gappy))

test_that("a mask, an sd or weights are never the data", {
    x <- methods::as(filled_set, "SummarizedExperiment")
    SummarizedExperiment::assays(x) <- SummarizedExperiment::assays(x)[
        c("eelm_mask", "weights", "eelm_sd", "exprs")
    ]
    expect_identical(matchFeatures(x, x), gappy, ignore_attr = "overlap")
    expect_identical(counted_as_gaps(x), gaps)
    expect_error(aslfnClassify(x, "lineage", assay = "eelm_mask"), "holds no data.*'exprs'")
})

test_that("our own fills are filled afresh, under any key", {
    again <- eelmImpute(filled_set, rng = 3, key_added = "again")
    expect_identical(exprs(again), unmarked(eelmImpute(gappy, rng = 3)))
    expect_identical(assayData(again)$again_mask, gaps)
})

test_that("transformed fills are kept, and stay marked", {
    x <- filled_set[-1, -1]
    exprs(x) <- log(exprs(x))
    again <- eelmImpute(x)
    expect_identical(exprs(again), exprs(x))
    expect_identical(assayData(again)$eelm_mask, gaps[-1, -1])
    expect_identical(assayData(again)$weights == 0, gaps[-1, -1])
    y <- filled_se
    SummarizedExperiment::assay(y, "scaled") <- t(scale(t(assay_list(y)$eelm)))[, ]
    expect_identical(counted_as_gaps(BiocGenerics::cbind(y, y), "scaled"), cbind(gaps, gaps))
})

test_that("new measurements are never overwritten", {
    x <- filled_set
    exprs(x) <- truth
    expect_identical(exprs(eelmImpute(x)), truth)
    y <- filled_se
    SummarizedExperiment::assay(y, "log") <- truth
    expect_identical(assay_list(eelmImpute(y))$eelm, truth)
    SummarizedExperiment::assay(y, "log")[-(1:100), ] <- gappy[-(1:100), ]
    again <- assay_list(eelmImpute(y))
    expect_identical(again$eelm[1:100, ], truth[1:100, ])
    expect_true(all((!again$eelm_mask & again$weights == 1)[1:100, ]))
})

test_that("filling another assay leaves the first one's fills marked", {
    x <- filled_set
    assayDataElement(x, "other") <- truth + 0 * gappy[300:1, ]
    x <- eelmImpute(x, assay = "other")
    expect_true(all(counted_as_gaps(x)[gaps]))
})

test_that("samples outside mask_obs come back as they were", {
    x <- small
    x$real <- seq_len(ncol(x)) > 3
    x$plate <- ifelse(x$real, "a", NA)
    result <- exprs(eelmImpute(x, mask_obs = "real", batch_key = "plate"))
    expect_true(identical(result[, 1:3], gappy[, 1:3]))
    expect_equal(result[, -(1:3)], unmarked(eelmImpute(gappy[, -(1:3)])), tolerance = 1e-6)
    expect_error(eelmImpute(x, batch_key = "plate"), "no batch for 3 samples")
    expect_error(eelmImpute(x, mask_obs = "plate"), "TRUE or FALSE for each sample, but has .*'a'")
})

test_that("missingness = \"low\" fills lower", {
    lower <- eelmImpute(gappy, missingness = "low") < eelmImpute(gappy, missingness = "random")
    expect_gt(mean(lower[gaps]), 0.9)
})

test_that("a lost mask stops the tools while the object shows that it was filled", {
    keeping <- function(names) {
        SummarizedExperiment::`assays<-`(filled_se, value = assay_list(filled_se)[names])
    }
    alone <- keeping("eelm")
    rebuilt <- ExpressionSet(exprs(filled_set), phenoData(filled_set), featureData(filled_set))
    expect_error(eelmTest(alone, "lineage"), "'eelm_mask' is gone.*metadata\\(x\\)\\$eelm")
    expect_error(eelmTest(rebuilt[1:99, -1], "lineage"), "is gone.*column 'eelm_n_filled' to NULL")
    expect_error(filterMissing(keeping(c("log", "eelm")), assay = "eelm"), "is gone")
    expect_error(eelmImpute(gappy, reference = alone), "is gone")
    expect_identical(counted_as_gaps(keeping("log")), gaps)

    S4Vectors::metadata(alone)$eelm <- NULL
    rebuilt$eelm_n_filled <- NULL
    declared <- assayDataElementReplace(filled_set, "eelm_mask", NULL)
    for (x in list(alone, rebuilt, declared, keeping(c("eelm", "eelm_sd", "weights")))) {
        expect_false(any(counted_as_gaps(x)))
    }
})
