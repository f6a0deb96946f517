# Writes lm_extra.json: nested ANOVA, correlations, smoothers, collation, formats and hard polynomials.

source("common.R")

nested <- function(file, ...) {
  table <- do.call(anova, lapply(c(...), lm, data = read_data(file)))
  list(topic = "nested", data = file, formulas = c(...), text = printed(table),
       table = setNames(lapply(table, arr), c("df_residual", "rss", "df", "sum_sq", "f", "p")))
}

correlation <- function(file) {
  r <- cor(Filter(is.numeric, read_data(file)), use = "pairwise.complete.obs")
  list(topic = "correlation", data = file, columns = colnames(r), matrix = unname(r))
}

smooth <- function(x, y) {
  cars <- read_data("mtcars.csv")
  curve <- lowess(cars[[x]], cars[[y]], delta = 0)
  list(topic = "lowess", columns = c(x, y), y = curve$y[!duplicated(curve$x)])
}

layout <- function(x, digits) list(topic = "format", values = arr(x), digits = digits,
                                   text = arr(trimws(format(x, digits = digits))))

# x steps by 1/8 and y is whole, so the inputs are the same in any language.
polynomial <- function(low, degree) {
  x <- low + 0:48 / 8
  y <- (0:48 * 37) %% 23 + 0:48
  list(topic = "polynomial", low = low, degree = degree, estimates = arr(coef(lm(y ~ poly(x, degree, raw = TRUE)))))
}

labels <- c("b", "A", "a", "B", "a b", "ab", "a_b", "a-b", "a.b", "aB", "Ab", "10", "9", "1-5", "10+", "<5", ">5",
            "(0,5]", "[0,5)", "$5", "5%", "#1", "_x", "-1", "+1", ".5", "a/b", "a&b", "a,b", "a:b", "Z", "?", "*")

write_entries(c(
  list(nested("carseats.csv", "Sales ~ Price + US", "Sales ~ Price + Urban + US"),
       nested("boston.csv", "medv ~ 1", "medv ~ lstat", "medv ~ poly(lstat, 4)"),
       nested("mtcars.csv", "mpg ~ factor(cyl) + wt", "mpg ~ cyl + offset(-3 * wt)"),
       correlation("auto.csv"), correlation("penguins.csv"),
       smooth("wt", "mpg"), smooth("hp", "qsec"), smooth("carb", "disp"),
       layout(c(1.5, -200.25, 0), 4), layout(c(1e-5, 123), 4), layout(1e5, 15), layout(123456, 4),
       layout(c(1e-4, 1.23e-4), 3), layout(99999.6, 4), layout(c(1e-120, 2.5), 4),
       list(topic = "collation", sorted = sort(labels))),
  Map(polynomial, c(3, 3, 3, 3, 3, 0, -9, 100), c(3, 5, 7, 9, 10, 10, 8, 3))
), "lm_extra.json", digits = 17)
