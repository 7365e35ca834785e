# Rscript make_values.R, in this folder and a UTF-8 locale: made-up samples, and R's model matrices.
library(splines)
set.seed(1)
samples <- data.frame(
    a = rep(c("x", "y", "z"), 4), b = rep(c("f", "m"), each = 6), dose = rep(c(10, 2, 0.5), each = 4),
    age = sample(20:80, 12), body.weight = round(rnorm(12), 2), `größe (m)` = round(runif(12, 1, 2), 2),
    smokes = rep(c(TRUE, FALSE), 6), check.names = FALSE
)
formulas <- r"(~ 1
~ a * b
~ b:a + age
~ 0 + age + a + b
~ a:b - 1
~ a + a:age + age:b
~ a:age + a:b
~ (a + b + age)^2 - a:b
~ (a + b) / age
~ age %in% (a + b) + smokes
~ -1 + smokes * body.weight + `größe (m)` + 1
~ age^2 + I(age^2) + I(-age**2 / 2^-1^2 * 1e5) + I(-age %% 7 + age %/% 3)
~ I(!age > 50 & b == "m" | smokes) + I(a %in% c("x", 'z')) + I((dose != 2) * age)
~ log(age) + log(age, 3) + log2(age) + log10(age) + log1p(dose) + exp(body.weight)
~ sqrt(abs(body.weight)) + sin(2 * pi * age / 24) + cos(2 * pi * age / 24) + sign(body.weight)
~ scale(age) + scale(dose, center = FALSE) + scale(age, 50, 10) + I((age - mean(age)) / sd(age))
~ factor(dose) + as.factor(smokes) + as.numeric(factor(a)) + as.numeric(as.character(factor(dose)))
~ relevel(factor(a), ref = "y") + relevel(factor(dose), 3) + factor(a, levels = c("z", "x", "y"))
~ factor(dose, c(10, 2, 0.5), labels = c("some", "some", "little")) + I(age %in% 20:50)
~ interaction(a, b) + paste(b, smokes, sep = "_")
~ ifelse(body.weight > 0, log(body.weight), 0) + ifelse(age > 50, "old", "young") + pmin(age, 50)
~ I(factor(a, c("z", "y", "x"), ordered = TRUE) > "z") + round(body.weight, 1) + floor(age / 10)
~ poly(age, 3) + poly(dose, degree = 2, raw = TRUE) + poly(body.weight, 1)
~ ns(age, df = 3) + ns(body.weight, 1) + splines::ns(body.weight, 3, intercept = TRUE)
~ b * ns(age, knots = c(40, 55), Boundary.knots = c(30, 70))
~ bs(age, df = 5) + bs(body.weight, knots = 0, degree = 1))"
matrices <- lapply(strsplit(formulas, "\n")[[1]], function(formula) {
    columns <- suppressWarnings(model.matrix(as.formula(formula), samples))
    data.frame(formula, column = colnames(columns), signif(t(columns), 7))
})
write.csv(samples, "samples.csv", row.names = FALSE)
write.csv(do.call(rbind, matrices), "values.csv", row.names = FALSE)
