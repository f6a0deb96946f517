# Writes lm_mixed.csv, a table with every kind of column, and lm_formulas.json: R's fits to it.

source("common.R")
set.seed(4)
n <- 90
draw <- function(...) sample(c(...), n, replace = TRUE)
mixed <- data.frame(
  y = round(rexp(n) + 1, 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), a.b = round(runif(n, 1, 50), 1),
  `my col` = round(rnorm(n, 100, 15)), k = draw(2, 10, -1), w = round(runif(n, 0.2, 3), 1),
  gap = ifelse(runif(n) < 0.1, NA, round(rnorm(n), 2)), g = draw("b", "A", "B", "a"), h = draw("u", "v", "w"),
  smoke = draw(TRUE, FALSE), size = draw("small", "medium", "large", "huge", "vast"),
  dose = draw("none", "low", "high"), day = as.Date("2021-01-01") + draw(0:400), check.names = FALSE)
mixed$site <- ifelse(is.na(mixed$gap), "east", draw("north", "south", "west"))  # dropping rows empties a level
write.csv(mixed, "lm_mixed.csv", row.names = FALSE, quote = FALSE)

formulas <- c(
  "y ~ .", "y ~ . - site - gap - day", "log(y) ~ . - site", "I(y/x) ~ z + .  - site", "y ~ (x + z + h)^3",
  "y ~ (. - g - size - dose - day - site - gap - w - k - a.b - `my col`)^2",
  "y ~ x * z * smoke - x:z:smoke", "y ~ h/x", "y ~ h/smoke/x", "y ~ (h + smoke)/x", "y ~ h + x %in% h",
  "y ~ (x + z) %in% (h + smoke)", "y ~ z:x + x", "y ~ (x + z) * (h + smoke)", "y ~ h:x + h:smoke",
  "y ~ g:h + h", "y ~ x:h:smoke + x:smoke", "y ~ -1 + h * smoke", "y ~ x:h + smoke - 1", "y ~ 0 + x:h",
  "y ~ 0 + x + 1", "y ~ x - 0", "y ~ 0 + smoke + h", "y ~ 0 + size", "y ~ size * x", "y ~ size:x + dose",
  "y ~ dose", "y ~ g", "y ~ site + gap", "y ~ smoke * x", "smoke ~ x", "I(y > 2) ~ x", "y ~ day",
  "y ~ log(a.b) + `my col`", "y ~ h * sqrt(`my col`)", "y ~ factor(k)", "y ~ as.factor(k):x", "y ~ factor(size)",
  "y ~ log2(x) + log10(a.b) + log1p(w) + exp(z) + abs(z)", "y ~ log(x, 3) + log(a.b, base = 10)", "y ~ log(z + 0.005)",
  "scale(y) ~ scale(x) + scale(gap)", "y ~ scale(x, scale = FALSE) + scale(z, center = F) + scale(w, center = 1, scale = 2)",
  "y ~ poly(x, 4) + gap", "y ~ poly(x, 1) + poly(z, degree = 2) * smoke", "y ~ poly(x, 3, raw = TRUE)",
  "y ~ poly(log(x), 2):poly(z, 2, raw = T)", "y ~ x + offset(2 * z) + offset(log(w))", "y ~ offset(z)",
  "y ~ I(x**2) + I(-z^2) + I(1/x) + I(2^-z)", "y ~ I(k %% 3) + I(x %/% 2) + I(x * 1e5 - 0.00001)",
  "y ~ I(x > 5) * z", "y ~ I(x >= 3 & z < 0 | !smoke)", "y ~ I(gap > 0 & x > 5)", "y ~ (x > 5) + z",
  "y ~ I(h == 'u') + I(g != \"A\")", "y ~ I(size >= 'large') + I(size < 'medium')", "y ~ I(day > '2021-06-01')",
  "y ~ I(h %in% c('u', 'w')) + I(k %in% 1:3)", "y ~ I(smoke * x) + I((x - 5) * (x > 5))", "y ~ x + I(x > 100)",
  "y ~ relevel(h, ref = 'v') + relevel(factor(k), 2)", "y ~ factor(h, levels = c('w', 'u'))", "y ~ ordered(k)",
  "y ~ as.numeric(size) + as.numeric(smoke)", "y ~ ifelse(is.na(gap), 0, gap) + is.na(gap)",
  "y ~ pmax(x, 5) + pmin(z, 0) + floor(a.b) + ceiling(w)", "y ~ sin(2 * pi * x) + cos(x)",
  "y ~ tan(z) + sign(z) + round(a.b) + as.integer(3 * z) + as.integer(size) + as.ordered(k)",
  "y ~ cut(gap, -1:1)", "y ~ cut(`my col`, c(-Inf, 90, 110, Inf)) * z", "y ~ cut(k, c(-1, 2, 10), include.lowest = TRUE)",
  "y ~ cut(k, breaks = c(10, -1, 2), right = FALSE)", "y ~ cut(k, c(-1, 2, 10), right = FALSE, include.lowest = TRUE)",
  "y ~ cut(x + 2000, c(2000, 2004.5, 2010)) + cut(a.b * 100, c(0, 1234, 9999))", "y ~ cut(z, c(-9, 0, 9), labels = c('low', 'high'))")

write_entries(lapply(formulas, lm_case, file = "lm_mixed.csv", whole = FALSE, n_rows = 3), "lm_formulas.json")
