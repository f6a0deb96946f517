# Matchings and balance tables from MatchIt, on the stores of carseats.csv.

source("common.R")
library(MatchIt)

stores <- read_data("carseats.csv")
stores$treated <- stores$Advertising > 10 & stores$Income > 60
formula <- treated ~ Sales + Price + Age + ShelveLoc
# nearfit's distance: numbers over their standard deviation in all rows, and a dummy for every level.
points <- cbind(scale(stores[c("Sales", "Price", "Age")]), model.matrix(~ ShelveLoc - 1, stores))
distances <- as.matrix(dist(points))[stores$treated, !stores$treated]

matched <- function(k, replace, caliper = NULL, distance = distances, scale = "auto", columns = formula) {
  if (!is.null(caliper)) distance[distance > caliper] <- Inf
  fit <- if (replace) matchit(columns, stores, "nearest", distance, ratio = k, replace = TRUE)
         else matchit(columns, stores, "optimal", distance, ratio = k, tol = 1e-9)
  pairs <- na.omit(cbind(rep(as.integer(rownames(fit$match.matrix)), k), as.integer(fit$match.matrix))) - 1
  balance <- summary(fit)
  list(formula = paste("~", deparse(columns[[3]])), scale = scale, k = k, replace = replace, caliper = caliper,
       pairs = unname(pairs[order(pairs[, 1], pairs[, 2]), ]), terms = rownames(balance$sum.all),
       balance = unname(cbind(balance$sum.all[, 1:3], balance$sum.matched[, 1:3])))
}

write_entries(list(
  nearest = matched(1, TRUE),
  three_nearest = matched(3, TRUE),
  within_a_caliper = matched(2, TRUE, 0.5),
  optimal = matched(1, FALSE),
  optimal_two_each = matched(2, FALSE),
  unscaled = matched(1, FALSE, distance = "euclidean", scale = FALSE, columns = treated ~ Sales + Price + Age)
), "match_cases.json")
