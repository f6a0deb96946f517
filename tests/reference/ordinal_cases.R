# Writes ordinal_cases.json. Run from this folder, with kknn and jsonlite.

library(kknn)

grades <- c("poor", "fair", "good", "fine", "best")
train <- read.csv("smooth_train.csv")
query <- read.csv("smooth_query.csv")
features <- setdiff(names(query), c("y", "class", "label"))
features <- features[sapply(train[features], is.numeric)]
edges <- quantile(train$y, 0:5 / 5)
graded <- cbind(train[features], grade = cut(train$y, edges, grades, include.lowest = TRUE, ordered_result = TRUE))

fit <- function(k, kernel) {
  found <- kknn(grade ~ ., graded, query[features], k = k, kernel = kernel, scale = FALSE)
  list(k = k, kernel = kernel, predictions = as.character(fitted(found)))
}
cases <- list(fit(7, "rectangular"), fit(25, "rectangular"), fit(15, "triangular"), fit(30, "epanechnikov"))
answers <- list(kknn = as.character(packageVersion("kknn")), features = features, grades = grades,
                labels = as.character(graded$grade), cases = cases)
jsonlite::write_json(answers, "ordinal_cases.json", auto_unbox = TRUE)
