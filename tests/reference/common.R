# What the scripts here share. Run each from this folder: README.md lists what they need.

options(useFancyQuotes = FALSE, width = 10000)
icuSetCollate(locale = "en_US")  # levels sort as on an English desktop

read_data <- function(file) {
  path <- if (file.exists(file)) file else file.path("../../examples", file)
  data <- read.csv(path, check.names = FALSE, stringsAsFactors = TRUE, na.strings = c("NA", "?"))
  if (file == "lm_mixed.csv") {  # the types that a CSV file cannot hold
    data$size <- ordered(data$size, c("small", "medium", "large", "huge", "vast"))
    data$dose <- factor(data$dose, c("none", "unused", "low", "high"))
    data$day <- as.Date(data$day)
  }
  data
}

# One entry on each line. NA and NaN become null.
write_entries <- function(entries, file, digits = 12) {
  json <- function(x) jsonlite::toJSON(x, digits = I(digits), auto_unbox = TRUE, na = "null", null = "null")
  writeLines(c("[", paste(vapply(entries, json, ""), collapse = ",\n"), "]"), file)
}

arr <- function(x) I(unname(c(x)))  # stays a JSON array even with one element
printed <- function(x) gsub("[ \t]+", " ", paste(capture.output(print(x)), collapse = "\n"))

variance_inflation <- function(fit) {
  shape <- terms(fit)
  if (anyNA(coef(fit)) || !attr(shape, "intercept") || length(labels(shape)) < 2) return(NULL)
  v <- as.matrix(suppressMessages(car::vif(fit)))
  list(term = arr(rownames(v)), vif = arr(v[, 1]), df = arr(if (ncol(v) > 1) v[, 2] else rep(1, nrow(v))))
}

# Row numbers start at 0. Per-row values are kept for `n_rows` rows, spread over the complete ones.
lm_case <- function(file, formula, weights = NULL, whole = TRUE, n_rows = 8) suppressWarnings({
  data <- read_data(file)
  request <- call("lm", formula = str2lang(formula), data = quote(data))
  if (!is.null(weights)) request$weights <- as.name(weights)
  fit <- eval(request)
  s <- summary(fit)
  by_coef <- function(v) arr(v[match(names(coef(fit)), names(v))])
  column <- function(j) by_coef(setNames(s$coefficients[, j], rownames(s$coefficients)))
  complete <- names(residuals(fit))
  rows <- complete[unique(round(seq(1, length(complete), length.out = n_rows)))]
  case <- list(data = file, formula = formula, weights = weights, rows = arr(as.integer(rows) - 1),
               coefficients = list(term = arr(names(coef(fit))), estimate = arr(coef(fit)), se = column(2)),
               statistics = list(n = nobs(fit), r2 = s$r.squared),
               predictions = arr(predict(fit, data[rows, ])))
  if (!whole) return(case)

  f <- s$fstatistic
  band <- function(kind, ...) unname(predict(fit, data[rows, ], interval = kind, ...)[, 2:3])
  sequential <- anova(fit)
  has_hc3 <- max(hatvalues(fit)) < 1 - 1e-8 && !any(fit$weights == 0)
  modifyList(case, list(
    coefficients = list(t = column(3), p = column(4)),
    statistics = list(sigma = s$sigma, adj_r2 = s$adj.r.squared, aic = AIC(fit), bic = BIC(fit),
                      df_residual = fit$df.residual, f_statistic = if (is.null(f)) NA else f[[1]]),
    confint = list(lower = arr(confint(fit)[, 1]), upper = arr(confint(fit)[, 2])),
    hc3 = if (has_hc3) by_coef(sqrt(diag(sandwich::vcovHC(fit, type = "HC3")))),
    influence = lapply(list(fitted = fitted, residual = residuals, hat = hatvalues, rstandard = rstandard,
                            rstudent = rstudent, cooks_distance = cooks.distance), \(of) arr(of(fit)[rows])),
    vif = variance_inflation(fit),
    anova = c(list(term = arr(rownames(sequential))),
              setNames(lapply(sequential, arr), c("df", "sum_sq", "mean_sq", "f", "p"))),
    intervals = list(confidence = band("confidence"), prediction = band("prediction")),
    weighted_interval = if (!is.null(weights) && all(fit$weights > 0))
      band("prediction", weights = data[rows, weights]),
    summary_text = printed(s),
    anova_text = printed(sequential)))
})
