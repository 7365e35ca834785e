# Made by releases 0.1.0 and 0.2.0, with the scripts in tests/released at the top of the checkout.
eset <- readRDS(test_path("released", "eset.rds"))

for (folder in test_path("released", c(".", "0.2.0"))) {
    test_that(paste("a saved fit prints, draws and predicts as it did:", folder), {
        fit <- readRDS(file.path(folder, "fit.rds"))
        expected <- utils::read.csv(file.path(folder, "fit_predictions.csv"), row.names = 1)
        found <- predict(fit, eset[, 13:16], type = "prob")
        expect_equal(found, as.matrix(expected), tolerance = 1e-5)
        expect_length(predict(fit), 12)
        expect_output(print(fit), "well")
        expect_output(print(summary(fit)), "well")
        withr::local_pdf(NULL)
        expect_no_error(plot(fit))
    })

    test_that(paste("saved imputations keep their reports and their masks:", folder), {
        gaps <- is.na(exprs(eset))
        for (name in c("eset_filled.rds", "se_filled.rds")) {
            x <- suppressPackageStartupMessages(readRDS(file.path(folder, name)))
            expect_identical(eelmReport(x)$n_filled, sum(gaps))
            expect_identical(assay_list(eelmImpute(x))$eelm_mask, gaps)
        }
    })
}
