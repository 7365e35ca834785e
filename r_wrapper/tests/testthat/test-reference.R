cohort <- truth[, -(1:3)]
lacking <- 251:300
expected <- eelmImpute(gappy[-lacking, 1:3], reference = cohort, details = TRUE)

test_that("absent features are added and filled, as in Python", {
    expect_identical(dimnames(expected$values), dimnames(truth[, 1:3]))
    expect_true(all(expected$mask[lacking, ]))
    error <- function(guess) sqrt(mean((guess - truth[lacking, 1:3])^2))
    expect_lt(error(expected$values[lacking, ]), 0.9 * error(rowMeans(cohort)[lacking]))
    in_both <- in_python(c(
        "new = eb.pp.eelm_impute(adata[:3, :250], reference=adata[3:], copy=True)",
        "result = new.layers['eelm']"
    ))
    expect_equal(c(eelmImpute(gappy[-lacking, 1:3], reference = small[, -(1:3)])), in_both)
})

test_that("every container grows, with blank annotations", {
    x <- small[-lacking, 1:3]
    fData(x)$gene <- paste0("gene", 1:250)
    set <- eelmImpute(x, reference = cohort)
    expect_true(validObject(set))
    expect_identical(exprs(set), expected$values)
    expect_identical(fData(set)$gene, c(fData(x)$gene, rep(NA, 50)))
    expect_identical(nrow(exprs(x)), 250L)

    plain <- as_summarized(log = gappy)[-lacking, 1:3]
    SummarizedExperiment::rowData(plain)$gene <- fData(x)$gene
    ranged <- methods::as(plain, "RangedSummarizedExperiment")
    placed <- ranged
    ranges <- methods::as(stats::setNames(paste0("chr1:", 1:250), rownames(plain)), "GRanges")
    SummarizedExperiment::rowRanges(placed) <- ranges
    SummarizedExperiment::rowData(placed)$gene <- fData(x)$gene
    for (each in list(plain, ranged, placed)) {
        result <- eelmImpute(each, reference = cohort)
        expect_true(validObject(result))
        expect_identical(assay_list(result)$eelm, expected$values)
        expect_true(all(is.na(assay_list(result)$log[lacking, ])))
        expect_identical(feature_table(result)$gene, fData(set)$gene)
    }
    expect_identical(as.character(SummarizedExperiment::rowRanges(result))[[300]], "unknown:1-0")

    table <- data.frame(id = rownames(x), exprs(x), check.names = FALSE, row.names = NULL)
    expect_identical(frame_matrix(eelmImpute(table, reference = cohort)), expected$values)
})

test_that("only the named features are added and filled", {
    clock <- rownames(truth)[c(1, 260, 299)]
    result <- eelmImpute(gappy[-lacking, 1:3], reference = cohort, features = clock)
    expect_identical(rownames(result)[-(1:250)], clock[-1])
    expect_identical(is.na(result[2:250, ]), is.na(gappy[2:250, 1:3]))
    expect_error(eelmImpute(gappy, features = clock), "needs reference")
})

test_that("the reference may be a file", {
    table <- withr::local_tempfile(fileext = ".csv")
    object <- withr::local_tempfile(fileext = ".rds")
    utils::write.csv(cohort, table)
    saveRDS(cohort, object)
    for (path in c(table, object)) {
        result <- eelmImpute(gappy[-lacking, 1:3], reference = path)
        expect_equal(unmarked(result), expected$values, tolerance = 1e-5)
    }
    rownames(cohort) <- paste0("other", 1:300)
    expect_error(eelmImpute(gappy, reference = cohort), "^None of the reference's")
})
