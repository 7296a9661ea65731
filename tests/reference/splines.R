# Makes the splines_*.csv files: run `Rscript splines.R` in this folder.
# The stored files come from mgcv 1.9-4 and gss 2.2-10.
suppressMessages({library(mgcv); library(gss)})
set.seed(2013)
n <- 400
data <- round(data.frame(u = runif(n), v = runif(n), x = rnorm(n), z1 = rnorm(n), z2 = rnorm(n), e = 0.5 * rnorm(n)), 5)
data <- within(data, {
  z1 <- z1 + u
  y_wave <- round(sin(2 * pi * u) + z1 - 0.5 * z2 + e, 5)
  y_peak <- round(2 * exp(-((u - 0.4) / 0.12)^2) + z1 - 0.5 * z2 + e, 5)
  y_one <- round(cos(3 * u) + (2 + sin(2 * pi * u)) * x + z1 + e, 5)
  y_two <- round(cos(3 * u) + 4 * v * (1 - v) * x + z1 + e, 5)
})
write.csv(data[names(data) != "e"], "splines_data.csv", row.names = FALSE)
at <- seq(0.05, 0.95, by = 0.1)
tidy <- function(response, term, at, estimate, se) data.frame(response, term, at, estimate, se)

partial <- lapply(c("y_wave", "y_peak"), function(response) {
  # Every row is a knot: gss's default random subset moves its fit from run to run.
  fit <- ssanova(reformulate("u", response), partial = ~ z1 + z2, data = data, id.basis = 1:n)
  new <- data.frame(u = at, z1 = 0, z2 = 0)
  curve <- predict(fit, new, se.fit = TRUE)
  # gss centres the partial terms, so a step of one from the mean gives a coefficient.
  slopes <- lapply(c("z1", "z2"), function(z) {
    new <- data.frame(u = 0.5, z1 = mean(data$z1), z2 = mean(data$z2))
    new[[z]] <- new[[z]] + 1
    found <- predict(fit, new, se.fit = TRUE, include = z)
    tidy(response, z, NA, found$fit, found$se.fit)
  })
  do.call(rbind, c(list(tidy(response, "Intercept", at, curve$fit, curve$se.fit)), slopes))
})
write.csv(do.call(rbind, partial), "splines_gss.csv", row.names = FALSE)

varying <- Map(function(response, index) {
  terms <- c("s(u, bs = 'cr', k = 20)", sprintf("s(%s, by = x, bs = 'cr', k = 20)", index), "z1")
  fit <- gam(reformulate(terms, response), data = data, method = "REML")
  rows <- function(x) predict(fit, data.frame(u = at, v = at, x, z1 = 0), type = "lpmatrix")
  one <- function(term, rows) tidy(response, term, at, rows %*% coef(fit), sqrt(rowSums(rows %*% vcov(fit) * rows)))
  rbind(one("Intercept", rows(0)), one("x", rows(1) - rows(0)), tidy(response, "z1", NA, coef(fit)[["z1"]], sqrt(vcov(fit)["z1", "z1"])))
}, c("y_one", "y_two"), c("u", "v"))
write.csv(do.call(rbind, varying), "splines_mgcv.csv", row.names = FALSE)
