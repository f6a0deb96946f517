# Writes the simulated CSV files that the other scripts read. Run from this folder.

save_csv <- function(d, file) write.csv(d, file, row.names = FALSE, quote = FALSE)
exact <- function(v) sprintf("%.17g", v)

# For regression through the origin: a noisy line, and a permutation.
set.seed(1)
draws <- rnorm(200)
save_csv(data.frame(x = exact(draws[1:100]), y = exact(2 * draws[1:100] + draws[101:200])),
         "origin_linear.csv")
set.seed(1)
draws <- rnorm(100)
save_csv(data.frame(x = exact(draws), y = exact(sample(draws))), "origin_permuted.csv")

# Continuous columns on different scales, a positive response and three classes.
smooth_table <- function(n) {
  x1 <- runif(n, 0, 10); x2 <- rnorm(n, 5, 2); x3 <- runif(n, 0, 25)
  y <- exp(1.5 + 0.6 * sin(x1) + 0.02 * (x2 - 5)^2 + 0.03 * x3 + rnorm(n, 0, 0.25))
  label <- cut(x1 + x2 + rnorm(n, 0, 2), c(-Inf, 8, 12, Inf), c("a", "b", "c"))
  data.frame(round(cbind(x1, x2, x3, y), 6), label)
}
set.seed(2)
save_csv(smooth_table(200), "smooth_train.csv")
queries <- smooth_table(25)
queries$x1[24:25] <- c(-0.75, 11.25)  # two queries beyond the training range
save_csv(queries, "smooth_query.csv")

# Small whole numbers, so that distances tie exactly and rows repeat.
set.seed(3)
ties <- data.frame(x1 = sample(0:5, 80, TRUE), x2 = sample(0:5, 80, TRUE))
ties$label <- cut(ties$x1 + ties$x2 + rnorm(80, 0, 2), c(-Inf, 3.5, 6.5, Inf), c("a", "b", "c"))
save_csv(ties, "ties_train.csv")
save_csv(rbind(expand.grid(x1 = 0:5, x2 = 0:5), expand.grid(x1 = c(0.5, 2.5, 4.5), x2 = c(0.5, 2.5, 4.5))),
         "ties_query.csv")
