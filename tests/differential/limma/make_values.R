# Rscript make_values.R, in this folder: a made-up study, and what limma finds in it.
library(limma)
set.seed(1)
samples <- data.frame(
    condition = rep(c("a", "b", "c"), each = 4), sex = rep(c("f", "m", "m"), 4),
    age = round(rnorm(12, 60, 10), 1), patient = paste0("p", rep(1:4, 3)),
    row.names = paste0("s", 1:12)
)
means <- rnorm(80, 20, 2)
sds <- 0.4 * exp((20 - means) / 6) * sqrt(5 / rchisq(80, 5))
y <- means + sds * matrix(rnorm(80 * 12), 80, dimnames = list(paste0("g", 1:80), rownames(samples)))
y[1:15, 5:8] <- y[1:15, 5:8] + 1.5
y[11:25, ] <- y[11:25, ] + rep(0.04 * samples$age + 0.5 * (samples$sex == "m"), each = 15)
y <- round(y, 3)

results <- function(case, formula, contrast, lfc = 0, data = y, sheet = samples) {
    design <- model.matrix(formula, sheet)
    weights <- setNames(numeric(ncol(design)), colnames(design))
    weights[names(contrast)] <- contrast
    fit <- contrasts.fit(lmFit(data, design), weights)
    moderated <- eBayes(fit, trend = TRUE)
    top <- topTable(moderated, number = Inf, sort.by = "none", confint = TRUE)
    p <- if (lfc > 0) treat(fit, lfc = lfc, trend = TRUE)$p.value[, 1] else top$P.Value
    data.frame(case, signif(data.frame(
        mean = top$AveExpr, effect = top$logFC, se = top$logFC / top$t, ci_low = top$CI.L,
        pvalue = p, qvalue = p.adjust(p, "BH")
    ), 7))[seq(1, 80, by = 4), ]
}
unit <- rep(1:6, each = 2)
write.csv(cbind(samples, t(y)), "study.csv", quote = FALSE)
write.csv(rbind(
    results("pair of three", ~condition, c(conditionc = 1, conditionb = -1)),
    results("covariates", ~ condition + age + sex, c(conditionb = 1)),
    results("paired", ~ condition + patient, c(conditionb = 1)),
    results("slope", ~ age + sex, c(age = 1)),
    results("interaction", ~ condition * sex, c("conditionb:sexm" = 1)),
    results("threshold", ~condition, c(conditionb = 1), lfc = 0.5),
    results("replicates", ~condition, c(conditionb = 1), 0, avearrays(y, unit), samples[2 * 1:6, ])
), "values.csv", quote = FALSE, row.names = FALSE)

several <- function(case, formula, columns, data = y) {
    fit <- eBayes(lmFit(data, model.matrix(formula, samples)), trend = TRUE)
    top <- topTable(fit, columns, number = Inf, sort.by = "none")
    data.frame(case, pvalue = signif(top$P.Value, 7))[seq(1, 80, by = 4), ]
}
write.csv(rbind(
    several("groups", ~ condition + age, 2:3),
    several("paired groups", ~ condition + patient, 2:3),
    several("spline", ~ splines::ns(age, 3), 2:4),
    several("interaction", ~ condition * sex, 5:6),
    several("ratios", ~1, 1, y - rowMeans(y) + 0.01 * (1:80 - 40))
), "joint.csv", quote = FALSE, row.names = FALSE)
