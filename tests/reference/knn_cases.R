# Writes knn_cases.json. Run from this folder, with kknn, FNN, class and jsonlite.

source("common.R")

# Euclidean distances, one row per query.
distances <- function(train, query) {
  columns <- t(as.matrix(train))
  t(apply(as.matrix(query), 1, function(q) sqrt(colSums((columns - q)^2))))
}

# The k nearest training rows of each query. Equal distances keep training order.
nearest <- function(d, k) {
  index <- t(apply(d, 1, order))
  sorted <- t(apply(d, 1, sort))
  list(index = index[, 1:k, drop = FALSE], distance = sorted[, 1:k, drop = FALSE],
       tied = sorted[, k + 1] - sorted[, k] < 1e-9)
}
gather <- function(values, index) matrix(values[index], nrow(index))
shares <- function(labels, classes) prop.table(table(factor(labels, classes)))
each <- function(grid, f) do.call(Map, c(list(f), grid, USE.NAMES = FALSE))
combos <- function(...) expand.grid(..., stringsAsFactors = FALSE)

## Held-out rows -------------------------------------------------------------

held_out_fifth <- function(file, features, target) {
  d <- read_data(file)
  set.seed(123)
  train <- sample(nrow(d), floor(0.8 * nrow(d)))
  test <- setdiff(seq_len(nrow(d)), train)
  near <- nearest(distances(d[train, features], d[test, features]), 3)
  list(data = file, features = features, target = target, k = 3,
       train_rows = train - 1, test_rows = test - 1,
       neighbour_rows = gather(train - 1, near$index), distances = near$distance,
       tie_at_k = near$tied, actual = d[test, target])
}

flowers <- read_data("iris.csv")
a <- held_out_fifth("iris.csv", names(flowers)[1:4], "Species")
a$classes <- levels(flowers$Species)
a$predictions <- apply(a$neighbour_rows + 1, 1, function(i) names(which.max(table(flowers$Species[i]))))
a$accuracy <- mean(a$predictions == a$actual)
a$confusion_predicted_by_actual <- unclass(table(factor(a$predictions, a$classes), a$actual))

cars <- read_data("mtcars.csv")
b <- held_out_fifth("mtcars.csv", c("disp", "hp", "wt"), "mpg")
b$predictions <- rowMeans(gather(cars$mpg, b$neighbour_rows + 1))
b$mae <- mean(abs(b$predictions - b$actual))
baseline <- function(rows) {
  p <- predict(lm(mpg ~ disp + hp + wt, cars[rows, ]), cars[b$test_rows + 1, ])
  list(predictions = p, mae = mean(abs(p - b$actual)))
}
b$lm_on_all_rows <- baseline(seq_len(nrow(cars)))
b$lm_on_train_rows <- baseline(b$train_rows + 1)

## One feature ---------------------------------------------------------------

boston <- read_data("boston.csv")
band <- findInterval(boston$medv, c(10, 14))
by_lstat <- function(train) list(
  data = "boston.csv", features = arr("lstat"), target = "medv", train_rows = train - 1,
  queries = each(combos(k = c(1, 2, 5, 6), x0 = c(32, 32.79, 33, 34, 36)), function(k, x0) {
    near <- nearest(rbind(abs(boston$lstat[train] - x0)), k)
    rows <- train[near$index]
    list(x0 = x0, k = k, neighbour_rows = arr(rows - 1), neighbour_lstat = arr(boston$lstat[rows]),
         neighbour_medv = arr(boston$medv[rows]), tie_at_k = near$tied,
         prediction = mean(boston$medv[rows]), class_probabilities = arr(shares(band[rows], 0:2)))
  }))
set.seed(42)
r_split <- by_lstat(sample(506, 250))
sklearn_split <- by_lstat(scan("boston_sklearn_rows.txt", quiet = TRUE) + 1)

## Tie-free data -------------------------------------------------------------

train <- read_data("smooth_train.csv")
query <- read_data("smooth_query.csv")
features <- c("x1", "x2", "x3")
smooth <- list(train = "smooth_train.csv", query = "smooth_query.csv", features = features)
d <- distances(train[features], query[features])
gap <- function(m) min(apply(m, 1, function(r) diff(sort(r)[1:21])))
stopifnot(gap(d) > 1e-7, gap(distances(train[features], train[features])) > 1e-7)

rules <- list(
  mean = function(y, d) mean(y),
  weighted_mean_inverse_distance = function(y, d) weighted.mean(y, 1 / d),
  median = function(y, d) median(y),
  trimmed_mean_0.1 = function(y, d) mean(y, trim = 0.1),
  trimmed_mean_0.2 = function(y, d) mean(y, trim = 0.2),
  harmonic_mean = function(y, d) 1 / mean(1 / y),
  quantile_0.1 = function(y, d) quantile(y, 0.1, type = 7),
  quantile_0.25 = function(y, d) quantile(y, 0.25, type = 7),
  quantile_0.75 = function(y, d) quantile(y, 0.75, type = 7))
widest <- nearest(d, 16)
aggregators <- c(smooth, list(
  target = "y", neighbour_rows = widest$index - 1, distances = widest$distance,
  cases = lapply(c(1, 4, 5, 9, 10, 15), function(k) list(k = k, predictions = lapply(rules, function(rule)
    sapply(seq_len(nrow(query)), function(i) rule(train$y[widest$index[i, 1:k]], widest$distance[i, 1:k])))))))

kernels <- c("rectangular", "triangular", "epanechnikov", "biweight", "triweight",
             "cos", "inv", "gaussian", "rank", "optimal")
settings <- rbind(combos(kernel = kernels, k = c(3, 7, 15), scale = c(FALSE, TRUE), p = 2),
                  combos(kernel = kernels, k = 7, scale = TRUE, p = 1))
weighted <- c(smooth, list(target = "y", class_target = "label", classes = levels(train$label),
  cases = each(settings, function(kernel, k, scale, p) {
    run <- function(target) kknn::kknn(reformulate(features, target), train, query, k = k,
                                       distance = p, kernel = kernel, scale = scale)
    values <- run("y")
    list(kernel = kernel, k = k, scale = scale, minkowski_p = p, predictions = values$fitted.values,
         first_query_weights = values$W[1, ], class_probabilities = run("label")$prob)
  })))

held_out <- lapply(1:15, function(k) FNN::knn.reg(train[features], y = train$y, k = k))
leave_one_out <- list(train = "smooth_train.csv", features = features, target = "y", k = 1:15,
                      press = sapply(held_out, `[[`, "PRESS"), r2_pred = sapply(held_out, `[[`, "R2Pred"),
                      predictions_k5 = held_out[[5]]$pred)

local_fits <- list(train = "smooth_train.csv", query = "smooth_query.csv", target = "y",
  cases = each(combos(k = c(15, 30, 75), degree = 1:2, width = 1:2), function(k, degree, width) {
    used <- features[1:width]
    fit <- loess(reformulate(used, "y"), train, span = k / nrow(train), degree = degree,
                 family = "gaussian", normalize = FALSE, surface = "direct")
    list(features = arr(used), degree = degree, k = k, span = k / nrow(train),
         predictions = predict(fit, query))
  }))

## Tied distances ------------------------------------------------------------

grid <- read_data("ties_train.csv")
points <- read_data("ties_query.csv")
classes <- levels(grid$label)
grid_d <- distances(grid[1:2], points)
ties <- list(train = "ties_train.csv", query = "ties_query.csv", features = c("x1", "x2"),
             target = "label", classes = classes, cases = lapply(c(1, 2, 3, 5, 10), function(k) {
  vote <- function(labels) class::knn(grid[1:2], points, labels, k = k, prob = TRUE, use.all = TRUE)
  # knn() reports the winner's share only, so each class is run against the rest.
  # A random choice between two equal halves cannot change the share.
  share_of <- function(class) {
    v <- vote(factor(grid$label == class))
    ifelse(v == "TRUE", attr(v, "prob"), 1 - attr(v, "prob"))
  }
  list(k = k, voters = apply(grid_d, 1, function(r) sum(r <= sort(r)[k])),
       winning_share = attr(vote(grid$label), "prob"), vote_shares = sapply(classes, share_of))
}))

version_of <- function(p) as.character(packageVersion(p))
answers <- list(
  versions = sapply(c(R = "base", kknn = "kknn", FNN = "FNN", class = "class"), version_of, simplify = FALSE),
  iris = a, mtcars = b, boston_r_split = r_split, boston_sklearn_split = sklearn_split,
  aggregators = aggregators, kknn = weighted, leave_one_out = leave_one_out, loess = local_fits, ties = ties)

# One topic on each line.
json <- function(x) jsonlite::toJSON(x, digits = I(17), auto_unbox = TRUE)
topics <- paste0('"', names(answers), '":', vapply(answers, json, ""), collapse = ",\n")
writeLines(c("{", topics, "}"), "knn_cases.json")
