filled <- eelmImpute(gappy)
gappy_frame <- data.frame(id = rownames(gappy), gappy, row.names = NULL)
filled_frame <- eelmImpute(gappy_frame)

# What is done to the values with their gaps says where the marks must be afterwards.
expect_follows <- function(edit, filled, gappy) {
    gaps <- is.na(assay_list(edit(gappy))[[1]])
    testthat::expect_identical(eelmFills(edit(filled)), gaps, label = deparse1(body(edit)))
    testthat::expect_identical(dimnames(edit(filled)), dimnames(edit(gappy)))
}

test_that("a matrix's marks follow what is done to it", {
    extra <- truth[, 1]
    for (edit in c(
        function(x) 2^log2(x) - 1,
        function(x) -scale(x),
        function(x) t(scale(t(x))),
        function(x) x[300:1, c(3, 3, 1)],
        function(x) x[-1, colnames(x)[5:2]],
        function(x) x[truth[, 1] > 6, 2, drop = FALSE],
        function(x) head(x, 20),
        function(x) `dimnames<-`(x, list(rev(rownames(x)), letters[1:40]))[rownames(x)[1:50], ],
        function(x) cbind(extra, x, NULL, truth, x[, 2:1]),
        function(x) rbind(x[-1, ], first = truth[1, ], x),
        function(x) x[, 1:20] - x[, 21:40],
        function(x) as.data.frame(x)[10:1, -1],
        function(x) as.matrix(as.data.frame(t(x))),
        function(x) cbind(id = rownames(x), as.data.frame(x)),
        function(x) filterMissing(normalizeSamples(as.data.frame(x)), 39),
        function(x) limma::normalizeBetweenArrays(x)
    )) {
        expect_follows(edit, filled, gappy)
    }
})

test_that("a data frame's marks follow what is done to it", {
    for (edit in c(
        function(x) x[300:1, ],
        function(x) x[c(1, 5:2)],
        function(x) log2(x[-1]),
        function(x) t(x[-1]),
        function(x) as.matrix(x[-1])[-1, ],
        function(x) subset(x, id > "1100", -2),
        function(x) `names<-`(x, c("gene", paste0("s", 1:40)))[1:9],
        function(x) `rownames<-`(x[order(-truth[, 1]), ], NULL),
        function(x) `rownames<-`(x[-1], x$id)[c("1001_at", "1000_at", "1003_s_at"), ],
        function(x) within(x, note <- "a"),
        function(x) `[[<-`(x, 3, value = NULL),
        function(x) cbind(x, note = "a", other = truth[, 1]),
        function(x) rbind(x[1:50, ], x[100:51, c(1, 41:2)]),
        function(x) merge(x, data.frame(id = rev(x$id)[1:99], note = "a")),
        # As dplyr sorts and filters: the attributes are copied, and no method is called.
        function(x) `attributes<-`(lapply(x, rev), attributes(x))
    )) {
        expect_follows(edit, filled_frame, gappy_frame)
    }
})

test_that("marks that no longer fit stop the tools, until they are set or dropped", {
    moved <- filled
    moved[] <- filled[300:1, ]
    reshaped <- `dim<-`(filled, c(600, 20))
    renamed <- `[[<-`(`names<-`(filled_frame, c("id", paste0("s", 1:40))), 2, value = NULL)
    for (x in list(moved, moved[1:200, ], reshaped, reshaped[1:300, ], renamed, renamed[1:9, ])) {
        expect_error(filterMissing(x), "rearranged.*eelmFills", class = "eelmError")
    }
    eelmFills(moved) <- is.na(gappy)[300:1, ]
    expect_identical(unname(counted_as_gaps(moved)), unname(is.na(gappy)[300:1, ]))
    eelmFills(moved) <- NULL
    expect_identical(attributes(moved), attributes(gappy))
})

test_that("every tool takes the fills of a matrix or data frame for gaps", {
    score <- function(x) compareImputers(x, methods = "mean", rates = 0.1, n_repeats = 1)$nrmse
    for (x in list(filled, filled_frame)) {
        expect_equal(eelmTest(x, small$lineage)$pvalue, eelmTest(gappy, small$lineage)$pvalue)
        expect_identical(nrow(filterMissing(x, 39)), sum(rowSums(!is.na(gappy)) >= 39))
        expect_identical(score(x), score(gappy))
        expect_equal(
            matchFeatures(normalizeSamples(x), gappy), normalizeSamples(gappy),
            ignore_attr = TRUE
        )
    }
    probabilities <- function(x) aslfnClassify(x, small$lineage, cv = 2)$probabilities
    expect_identical(probabilities(filled), probabilities(gappy))
    expect_identical(c(eelmImpute(filled, rng = 3)), c(eelmImpute(gappy, rng = 3)))
    again <- eelmImpute(log2(filled[-1, ]))
    expect_identical(c(again), c(log2(filled[-1, ])))
    expect_identical(eelmFills(again), is.na(gappy[-1, ]))
    expect_identical(eelmReport(filled)$n_filled, sum(is.na(gappy)))
})

test_that("a marked matrix works as a matrix, and takes its marks into containers", {
    bare <- unmarked(filled)
    design <- cbind(1, small$lineage == "T")
    expect_identical(limma::lmFit(filled, design)$sigma, limma::lmFit(bare, design)$sigma)
    expect_identical(stats::prcomp(t(filled))$x, stats::prcomp(t(bare))$x)
    withr::local_pdf(NULL)
    expect_identical(stats::heatmap(filled), stats::heatmap(bare))
    expect_identical(utils::capture.output(filled[1:9, 1:9]), utils::capture.output(bare[1:9, 1:9]))
    for (use in c(summary, stats::cor, stats::quantile, rowMeans, rowMedians, Matrix::Matrix)) {
        expect_identical(use(filled), use(bare))
    }
    expect_true(all.equal(filled, bare))
    for (x in list(ExpressionSet(filled), as_summarized(filled))) {
        expect_true(validObject(x))
        expect_identical(counted_as_gaps(normalizeSamples(x[-1, ])), is.na(gappy[-1, ]))
        expect_identical(assay_list(eelmImpute(x))$eelm_mask, is.na(gappy))
    }
    expect_identical(eelmImpute(truth), truth)
})

test_that("an index may be missing in the function that passes it on", {
    take <- function(x, i, j, drop = FALSE) x[i, j, drop = drop]
    for (edit in c(
        function(x) take(x, 1:30),
        function(x) take(x, j = 3),
        function(x) take(x),
        function(x) (function(...) take(...))(x, , 2:5),
        function(x) (function(i = 9:40) x[i, ])(),
        function(x) (function(i) x[i])(),
        function(x) (function(i, j) `[<-`(x, i, j, value = x[i, j]))(j = 2:3)
    )) {
        expect_follows(edit, filled, gappy)
        expect_follows(edit, filled_frame, gappy_frame)
    }
    weighted <- limma::vooma(filled, cbind(1, small$lineage == "T"))
    expect_identical(weighted[1:30, ]$E, filled[1:30, ])
    expect_identical(weighted[, 1:3]$E, filled[, 1:3])
})

test_that("data.frame() gives ordinary columns", {
    expect_identical(data.frame(filled), data.frame(unmarked(filled)))
    for (frame in list(data.frame(filled), as.data.frame(filled))) {
        expect_identical(utils::stack(frame)$values, c(filled))
    }
})
