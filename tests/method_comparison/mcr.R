# Writes mcr.json: generated pairs, and what R's mcr gives for them. Run in this folder: Rscript mcr.R
suppressMessages(library(mcr))
set.seed(1)
pairs <- function(true, slope, sd, digits, ratio = 1, level = 0.95) {
  noisy <- function(values) round(values + sd * rnorm(length(true)), digits)
  list(x = noisy(true), y = noisy(1 + slope * true), ratio = ratio, level = level)
}
amounts <- exp(runif(61, 1, 6))
cases <- list(
  even = pairs(runif(40, 20, 100), 1.1, 2, 4),
  proportional = pairs(amounts, 0.9, 0.05 * amounts, 4, ratio = 2.5, level = 0.9),
  few = pairs(runif(11, 20, 100), 1, 3, 4),
  whole = pairs(runif(90, 5, 30), 1, 1.5, 0),
  rounded = pairs(runif(75, 2, 9), 1.05, 0.3, 1),
  falling = pairs(runif(34, 20, 100), -0.7, 3, 4),
  other_units = pairs(runif(30, 3, 20), 18, 0.3, 4),
  many = pairs(runif(520, 20, 100), 1.02, 2, 3)
)
cases$falling$y <- cases$falling$y + 90
cases$wrong <- cases$even
cases$wrong$y[3] <- 10 * cases$wrong$y[3]
methods <- list(deming = c("Deming", "jackknife"), weighted_deming = c("WDeming", "jackknife"),
                passing_bablok = c("PaBa", "analytical"))
lines <- sapply(names(cases), function(name) {
  case <- cases[[name]]
  for (key in names(methods)) {
    # In whole numbers, since mcr takes a slope of -1 between decimals for slightly more or less.
    fit <- mcreg(round(case$x * 1e4), round(case$y * 1e4), error.ratio = case$ratio, alpha = 1 - case$level, method.reg = methods[[key]][1],
                 method.ci = methods[[key]][2], threshold = 1e-8, iter.max = 500)
    case[[key]] <- unname(getCoefficients(fit)[, c("EST", "LCI", "UCI")]) / c(1e4, 1)
  }
  paste0('"', name, '": ', jsonlite::toJSON(case, digits = I(13), auto_unbox = TRUE))
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "mcr.json")
