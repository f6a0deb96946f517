# Writes glm_counts.csv and glm_cases.json: generalised linear models, splines and robust standard errors.

source("common.R")
library(splines)

set.seed(1)
n <- 120
x <- round(rnorm(n), 3)
firm <- sample(15, n, TRUE)
g <- sample(c("a", "b", "c"), n, TRUE)
exposure <- round(runif(n, 0.5, 4), 2)
trials <- replace(sample(12, n, TRUE), 7, 0)
eta <- 0.7 * x + (g == "b") - 0.4 + rnorm(15, sd = 0.5)[firm]
wins <- rbinom(n, trials, plogis(eta))
write.csv(data.frame(
  x, g, firm, exposure, trials, wins, losses = trials - wins, share = wins / pmax(trials, 1),
  count = rpois(n, exposure * exp(eta)), passed = runif(n) < plogis(eta), z = replace(round(runif(n), 3), 3:6, NA),
  w = sample(4, n, TRUE), w0 = sample(0:3, n, TRUE), heaped = pmax(0, x - 0.2)
), "glm_counts.csv", row.names = FALSE, quote = FALSE)

fit_of <- function(data, formula, family, weights = NULL) {
  request <- call(if (is.null(family)) "lm" else "glm", formula = str2lang(formula), data = quote(data))
  if (!is.null(family)) request$family <- as.name(family)
  if (!is.null(weights)) request$weights <- as.name(weights)
  suppressWarnings(eval(request))
}
by_coef <- function(fit, v) arr(v[match(names(coef(fit)), names(v))])
deviance_table <- function(table) {
  keys <- c(Df = "df", Deviance = "deviance", `Resid. Df` = "df_residual", `Resid. Dev` = "residual_deviance",
            F = "f", `Pr(>Chi)` = "p", `Pr(>F)` = "p")
  setNames(lapply(table, arr), keys[names(table)])
}

glm_case <- function(file, formula, family, weights = NULL) suppressWarnings({
  data <- read_data(file)
  fit <- fit_of(data, formula, family, weights)
  s <- summary(fit)
  column <- function(j) by_coef(fit, setNames(s$coefficients[, j], rownames(s$coefficients)))
  counted <- names(residuals(fit))[fit$prior.weights > 0]
  rows <- counted[unique(round(seq(1, length(counted), length.out = 5)))]
  link <- predict(fit, data[rows, ], se.fit = TRUE)
  reach <- if (family == "gaussian") qt(0.975, fit$df.residual) else qnorm(0.975)
  list(topic = "glm", data = file, formula = formula, family = family, weights = weights,
       rows = arr(as.integer(rows) - 1),
       coefficients = list(term = arr(names(coef(fit))), estimate = arr(coef(fit)), se = column(2), p = column(4)),
       statistics = list(n = nobs(fit), deviance = fit$deviance, null_deviance = fit$null.deviance, aic = AIC(fit),
                         df_residual = fit$df.residual, df_null = fit$df.null, dispersion = s$dispersion),
       lower = if (family != "gaussian") arr(confint.default(fit)[, 1]),
       predictions = arr(predict(fit, data[rows, ], type = "response")), links = arr(link$fit),
       limits = unname(fit$family$linkinv(link$fit + outer(reach * link$se.fit, c(-1, 1)))),
       influence = lapply(list(fitted = fitted, residual = residuals, hat = hatvalues, rstandard = rstandard,
                               rstudent = rstudent, cooks_distance = cooks.distance), \(of) arr(of(fit)[rows])),
       anova = deviance_table(anova(fit)), summary_text = printed(s), anova_text = printed(anova(fit)))
})

nested <- function(file, family, ...) {
  table <- do.call(anova, lapply(c(...), \(formula) fit_of(read_data(file), formula, family)))
  list(topic = "nested", data = file, family = family, formulas = c(...), text = printed(table),
       table = deviance_table(table))
}

robust <- function(file, formula, family, cluster, weights = NULL) {
  data <- read_data(file)
  fit <- fit_of(data, formula, family, weights)
  errors <- function(of, types, ...) lapply(setNames(types, tolower(types)),
                                            \(type) by_coef(fit, sqrt(diag(of(fit, type = type, ...)))))
  list(topic = "robust", data = file, formula = formula, family = family, weights = weights, cluster = cluster,
       plain = errors(sandwich::vcovHC, paste0("HC", 0:3)),
       clustered = errors(sandwich::vcovCL, paste0("HC", 0:3), cluster = data[[cluster]]),
       default = by_coef(fit, sqrt(diag(sandwich::vcovCL(fit, cluster = data[[cluster]])))))
}

# New values lie inside and beyond the training range.
spline <- function(file, response, column, term) suppressWarnings({
  data <- read_data(file)
  fit <- fit_of(data, paste(response, "~", term), NULL)
  ends <- range(data[[column]], na.rm = TRUE)
  new <- setNames(data.frame(ends[1] + diff(ends) * c(-0.3, 0, 0.17, 0.5, 1, 1.4)), column)
  list(topic = "spline", data = file, formula = paste(response, "~", term), new = as.list(new),
       coefficients = list(term = arr(names(coef(fit))), estimate = arr(coef(fit))), predictions = arr(predict(fit, new)))
})

counts <- "glm_counts.csv"
write_entries(c(
  Map(glm_case, "mtcars.csv", c("am ~ wt", "am ~ hp + wt", "vs ~ 1", "vs ~ 0 + mpg + disp", "I(mpg > 20) ~ drat + qsec"), "binomial"),
  Map(glm_case, "carseats.csv", c("US ~ Advertising + Price", "Urban ~ .", "I(Sales > 8) ~ ShelveLoc * Price + ns(Age, df = 4)",
                                  "I(Sales > 10) ~ bs(Price, 5) + poly(Income, 2)"), "binomial"),
  Map(glm_case, counts, c("passed ~ x + z + g", "passed ~ x + I(2 * x) + g", "passed ~ x + offset(exposure/2)",
                          "cbind(wins, losses) ~ x * g", "cbind(wins, trials - wins) ~ 0 + g + z", "share ~ x"), "binomial"),
  Map(glm_case, counts, c("count ~ x + g + offset(log(exposure))", "count ~ 0 + x + offset(log(exposure))",
                          "count ~ ns(z, 3) + factor(firm) + I(firm > 7)", "exposure ~ x"), "poisson"),
  list(glm_case("penguins.csv", "sex ~ species + body_mass_g + bill_depth_mm", "binomial"),
       glm_case("iris.csv", 'I(Species == "virginica") ~ Sepal.Length + Petal.Length', "binomial"),
       glm_case("boston.csv", "chas ~ medv + nox + log(crim)", "binomial"),
       glm_case(counts, "share ~ x + g", "binomial", "trials"),
       glm_case(counts, "passed ~ x + g", "binomial", "w0"),
       glm_case(counts, "cbind(wins, losses) ~ x", "binomial", "w"),
       glm_case(counts, "count ~ x * g", "poisson", "w0"),
       glm_case("mtcars.csv", "carb ~ hp + factor(gear)", "poisson"),
       glm_case("auto.csv", "weight ~ poly(horsepower, 2) + year", "poisson"),
       glm_case("auto.csv", "mpg ~ horsepower * weight", "gaussian"),
       glm_case(counts, "log(exposure) ~ g + z + offset(x/10)", "gaussian", "w"),
       nested("mtcars.csv", "binomial", "am ~ 1", "am ~ wt", "am ~ wt + hp"),
       nested(counts, "binomial", "cbind(wins, losses) ~ x * g", "cbind(wins, losses) ~ x"),
       nested(counts, "poisson", "count ~ x + offset(log(exposure))", "count ~ ns(x, 3) + log(exposure)"),
       nested("mtcars.csv", "gaussian", "mpg ~ wt", "mpg ~ wt + factor(cyl)"),
       robust(counts, "count ~ x + z + g", NULL, "firm"),
       robust(counts, "count ~ x + I(2 * x) + g", NULL, "firm", "w"),
       robust("auto.csv", "mpg ~ weight + year", NULL, "year"),
       robust(counts, "passed ~ x + z", "binomial", "firm"),
       robust(counts, "count ~ x + g + offset(log(exposure))", "poisson", "firm", "w"),
       robust("carseats.csv", "Sales ~ Price + US", "gaussian", "Education")),
  Map(spline, "auto.csv", "mpg", "horsepower", c(
    "ns(horsepower)", "ns(horsepower, 2)", "ns(horsepower, df = 6)", "ns(horsepower, knots = c(150, 80, 100))",
    "ns(horsepower, 4, Boundary.knots = c(70, 180))", "0 + ns(horsepower, df = 4, intercept = TRUE)",
    "bs(horsepower)", "bs(horsepower, df = 7)", "bs(horsepower, knots = c(90, 90, 140), degree = 2)",
    "bs(horsepower, df = 3, degree = 1)", "bs(log(horsepower + 100), 5, Boundary.knots = c(5.1, 5.7))")),
  Map(spline, counts, "count", c("z", "heaped", "heaped"), c("ns(z, 3)", "ns(heaped, 3)", "bs(heaped, 5)"))
), "glm_cases.json", digits = 11)
