# Writes lm_cases.json: all that R says about each of these fits.

source("common.R")
fits <- function(file, ...) lapply(c(...), lm_case, file = file)

write_entries(c(
  fits("auto.csv", "mpg ~ . - name", "mpg ~ horsepower * weight", "mpg ~ horsepower", "mpg ~ log(horsepower)",
       "mpg ~ sqrt(horsepower)", "mpg ~ horsepower + I(horsepower^2)"),
  fits("auto_raw.csv", "mpg ~ horsepower + weight"),
  fits("carseats.csv", "Sales ~ Price + Urban + US", "Sales ~ Price + US", "Sales ~ ShelveLoc * US + Price",
       "Sales ~ ShelveLoc:US", "Sales ~ 0 + Price + ShelveLoc + US"),
  fits("origin_linear.csv", "y ~ x + 0", "x ~ y + 0"),
  fits("origin_permuted.csv", "y ~ x + 0", "x ~ y + 0"),
  fits("mtcars.csv", "mpg ~ disp + hp + wt", "mpg ~ (wt + hp + qsec)^2", "mpg ~ factor(cyl) + wt",
       "mpg ~ wt + hp + I(2 * wt + hp) + qsec", "mpg ~ 1", "mpg ~ wt + factor(carb)"),
  fits("iris.csv", "Sepal.Length ~ Species * Petal.Length"),
  fits("boston.csv", "medv ~ poly(lstat, 3)", "medv ~ lstat + rm + I(rm^2)", "log(medv) ~ ."),
  fits("penguins.csv", "body_mass_g ~ flipper_length_mm + species + sex",
       "body_mass_g ~ flipper_length_mm + species", "body_mass_g ~ . - sex"),
  list(lm_case("carseats.csv", "Sales ~ Price + ShelveLoc + Advertising", "Population"),
       lm_case("mtcars.csv", "mpg ~ wt + hp", "vs"),
       lm_case("lm_mixed.csv", "y ~ size + gap + smoke + offset(z)", "w"))
), "lm_cases.json")
