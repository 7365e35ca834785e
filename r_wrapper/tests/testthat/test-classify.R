fit <- aslfnClassify(small, "lineage")
unseen <- leukaemia[1:300, c(21:25, 100:104)]

test_that("a fit equals Python's, and models pass both ways", {
    from_r <- withr::local_tempfile(pattern = "from r", fileext = ".h5")
    from_python <- withr::local_tempfile(fileext = ".h5")
    saveModel(fit, from_r)
    expected <- in_python(c(
        "eb.tl.aslfn_classify(adata, 'lineage')",
        sprintf("eb.io.save_model(adata, %s)", deparse(from_python)),
        sprintf("eb.tl.aslfn_predict(adata, %s, key_added='r')", deparse(from_r)),
        "result = [*adata.obsm['aslfn_proba'].T.flat, *adata.var['aslfn_gamma']]",
        "result += [*adata.obsm['r_proba'].T.flat]"
    ))
    probabilities <- predict(loadModel(from_python), small, type = "prob")
    expect_identical(c(fit$probabilities, fit$features$gamma, probabilities), expected)
    expect_identical(predict(fit, small, type = "prob"), probabilities)
})

test_that("a fit survives saveRDS and classifies unseen samples by feature name", {
    path <- withr::local_tempfile()
    saveRDS(fit, path)
    expected <- stats::setNames(factor(unseen$lineage), sampleNames(unseen))
    expect_identical(predict(readRDS(path), unseen[300:1, ]), expected)
    expect_identical(unname(predict(fit, exprs(unseen)[, 10])), unname(expected[10]))
    expect_warning(details <- predict(fit, unseen[1:200, ], "details"), "200 of the model's 300")
    expect_identical(attr(details, "overlap")$n_matched, 200L)
    expect_error(predict(fit, unseen[1:20, ]), class = "eelmError")
})

test_that("features without names are never matched by guess", {
    nameless <- aslfnClassify(unname(gappy), small$lineage)
    expect_identical(c(nameless$probabilities), in_python(c(
        "adata = anndata.AnnData(adata.X, dict(lineage=labels))",
        "eb.tl.aslfn_classify(adata, 'lineage'); result = adata.obsm['aslfn_proba'].T"
    )))
    expect_identical(as.character(predict(nameless, unname(exprs(unseen)))), unseen$lineage)
    expect_error(predict(nameless, unname(exprs(unseen))[-1, ]), class = "eelmError")
})

test_that("every container and kind of label gives the same fit", {
    same <- function(...) {
        expect_identical(unname(aslfnClassify(...)$probabilities), unname(fit$probabilities))
    }
    same(as_summarized(log = gappy), "lineage")
    same(as.data.frame(gappy), factor(small$lineage, c("B", "unused", "T")))
    same(gappy, small$lineage == "T")
    same(gappy, ifelse(small$lineage == "T", 10, 2))
    same(gappy, rev(stats::setNames(small$lineage, sampleNames(small))))
})

test_that("unlabelled samples are classified, and groups stay together", {
    patient <- rep(1:20, each = 2)
    labels <- replace(small$lineage, c(1, 40), c(NA, " "))
    partial <- aslfnClassify(small, labels, groups = patient)
    expect_identical(as.character(predict(partial)[c(1, 40)]), c("B", "T"))
    expect_identical(which(is.na(partial$samples$fold)), c(1L, 40L))
    expect_true(all(tapply(partial$samples$fold, patient, function(f) nlevels(factor(f))) == 1))
})

test_that("the confusion table has labels in rows", {
    stages <- leukaemia[1:300, leukaemia$BT %in% c("B1", "B2", "B3")]
    hard <- aslfnClassify(stages, "BT")
    counted <- table(label = hard$samples$label, predicted = hard$samples$class)
    expect_false(isSymmetric(unname(unclass(counted))))
    expect_equal(hard$metrics$confusion, counted)
})

test_that("a fit prints, summarises and plots", {
    accuracy <- sprintf("accuracy: %.3f", fit$metrics$balanced_accuracy)
    expect_output(print(fit), accuracy)
    expect_output(print(summary(fit)), rownames(fit$features)[which.min(fit$features$pvalue)])
    withr::local_pdf(NULL)
    before <- graphics::par("mfrow", "mar")
    expect_identical(plot(fit), fit)
    expect_identical(graphics::par("mfrow", "mar"), before)
})

test_that("wrong labels and files are named", {
    expect_error(aslfnClassify(small, "linage"), "'linage'.*'cod'")
    expect_error(aslfnClassify(gappy, c("B", "T")), "all 40 samples")
    expect_error(aslfnClassify(gappy, rep("B", 40)), class = "eelmError")
    expect_error(aslfnClassify(gappy, truth[1, ]), "continuous")
    expect_error(loadModel(withr::local_tempfile(lines = "text")), "saveModel()", fixed = TRUE)
})

test_that("a shifted batch is refused, aligned and scored as in Python", {
    other <- leukaemia[1:300, c(21:50, 97:106)]
    exprs(other) <- exprs(other) / 2 + seq(-3, 3, length.out = 300)
    expect_error(predict(fit, other), "new_cohort=TRUE")
    page <- withr::local_tempfile(fileext = ".html")
    details <- suppressWarnings(predict(
        fit, other, "details",
        new_cohort = TRUE, label = "lineage", positive = "B", report = page
    ))
    expect_gt(mean(details$class == other$lineage), 0.95)
    expect_equal(attr(details, "alignment")$class_shares, c(0.75, 0.25), tolerance = 0.1)
    expect_match(readLines(page, warn = FALSE), "Of 30 samples that are <b><bdi>B<", all = FALSE)

    labels <- replace(tolower(other$lineage), 1:3, "t")
    scores <- suppressWarnings(
        predict(fit, other, new_cohort = TRUE, label = labels, positive = "T")
    )
    expect_identical(c(scores$confusion), c(table(toupper(labels), details$class)))
    expected <- stats::prop.test(10, 13, correct = FALSE)
    expect_equal(scores$sensitivity_ci, c(expected$conf.int), tolerance = 1e-6)
    expect_equal(scores$per_class["T", "sensitivity_low"], expected$conf.int[1], tolerance = 1e-6)
    expect_output(print(scores), "sensitivity 0.77")
    withr::local_pdf(NULL)
    expect_identical(plot(scores), scores)
})

test_that("a signature is reported, and needs only its own features", {
    page <- withr::local_tempfile(fileext = ".html")
    fData(small)$symbol <- paste0("SYMBOL", 1:300)
    short <- aslfnClassify(
        small, "lineage",
        max_features = 4, cv = 2, batch_key = rep(c("x", "y"), 20), report = page
    )
    members <- short$signature$features
    expect_setequal(members, rownames(short$features)[short$features$selected])
    expect_identical(short$signature$by_size$size, 1:4)
    expect_identical(short$batches$names, c("x", "y"))
    expect_identical(predict(short, unseen[members, ], "prob"), predict(short, unseen, "prob"))
    expect_output(print(short), "Leaving each batch out.*Signature: ")
    expect_match(readLines(page, warn = FALSE), fData(small)[members[1], "symbol"], all = FALSE)
    withr::local_pdf(NULL)
    expect_identical(plot(short, c("signature", "stability", "roc")), short)
    expect_identical(rownames(matchFeatures(unseen, short)), members)
})

test_that("each call is explained, and samples can be left out", {
    x <- truth
    x[1:3, small$lineage == "T"] <- NA
    used <- seq_len(ncol(x)) > 1
    model <- aslfnClassify(x, small$lineage, mask_obs = used, explain = TRUE, cv = 2)
    expect_identical(is.na(model$samples$class), !used)
    expect_identical(which(model$features$by_gaps), 1:3)
    expect_identical(dimnames(model$contribution), dimnames(x))
    withr::local_pdf(NULL)
    expect_identical(plot(model, "features", n_features = 100), model)

    calls <- predict(model, x[300:1, ], explain = TRUE)
    parts <- attr(calls, "contribution")
    expect_identical(rownames(parts), rev(rownames(x)))
    log_odds <- abs(stats::qlogis(predict(model, x, "prob")[, 1]))
    expect_equal(colSums(parts) + calls$baseline, log_odds, tolerance = 1e-4)
    expect_true(all(calls$runner_up != calls$class))
    expect_true(all(startsWith(calls$reasons, rownames(parts)[apply(parts, 2, which.max)])))
    expect_gt(stats::median(calls$typicality), 0.2)
})

test_that("filled cells count as gaps", {
    filled <- eelmImpute(small)
    expect_identical(aslfnClassify(filled, "lineage")$probabilities, fit$probabilities)
    expect_identical(predict(fit, filled, "details")$n_missing, fit$samples$n_missing)
})

test_that("suffixed and repeated probes are matched", {
    x <- rbind(cg01_TC21 = c(a = 0.25, b = NA), cg02_BC11 = 1:0, cg01_TC22 = c(0.75, 0.1))
    expect_warning(matched <- matchFeatures(x, c("cg02", "cg03", "cg01")), "1 repeated probes")
    expected <- rbind(cg02 = c(a = 1, b = 0), cg03 = NA, cg01 = c(0.5, 0.1))
    expect_equal(matched, expected, ignore_attr = "overlap")
})
