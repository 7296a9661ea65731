# Makes applied_data.csv, applied_mgcv.csv and applied_lines.csv: run
# `Rscript applied.R` in this folder, and then `python applied_linearmodels.py`.
# The stored files come from mgcv 1.9-4, quantreg 6.1 and sandwich 3.1-3.
suppressMessages({library(mgcv); library(quantreg); library(sandwich)})
set.seed(1995)
n <- 900
cell <- sort(sample(120 * 10, n)) - 1
data <- data.frame(unit = cell %/% 10, period = cell %% 10, u = runif(n), z = rnorm(n), w1 = rnorm(n), w2 = rnorm(n))
effect <- rnorm(120)[data$unit + 1] + rnorm(10)[data$period + 1] / 2
shared <- rnorm(n)
data$x <- 0.6 * data$w1 + 0.4 * data$w2 + 0.6 * shared + 0.3 * effect
data$weight <- runif(n, 0.5, 3)
eta <- with(data, cos(3 * u) + (0.5 + 0.7 * sin(2 * pi * u)) * x + 0.5 * z)
data$y <- eta + effect + (shared + rnorm(n)) * (0.3 + data$u / 2)
data$binary <- rbinom(n, 1, plogis(eta))
data$count <- rpois(n, data$weight * exp(eta))
data$positive <- exp(eta) * rgamma(n, 3, 3)
data <- round(data, 4)
write.csv(data, "applied_data.csv", row.names = FALSE)

families <- list(
  logit = list("binary", binomial()), probit = list("binary", binomial("probit")),
  poisson = list("count", poisson()), gamma = list("positive", Gamma("log"))
)
offsets <- function(name) if (name == "poisson") "offset(log(weight))"
at <- seq(0.05, 0.95, by = 0.1)
curves <- lapply(names(families), function(name) {
  terms <- c("s(u, bs = 'cr', k = 20)", "s(u, by = x, bs = 'cr', k = 20)", "z", offsets(name))
  fit <- gam(reformulate(terms, families[[name]][[1]]), families[[name]][[2]], data, method = "REML")
  rows <- function(x) predict(fit, data.frame(u = at, x, z = 0, weight = 1), type = "lpmatrix")
  one <- function(term, rows) data.frame(family = name, term, at, estimate = rows %*% coef(fit), se = sqrt(rowSums(rows %*% vcov(fit) * rows)))
  rbind(one("Intercept", rows(0)), one("x", rows(1) - rows(0)))
})
write.csv(do.call(rbind, curves), "applied_mgcv.csv", row.names = FALSE)

# Straight lines: glm with HC3 errors, and rq with errors that allow unequal densities.
data$c <- data$u - 0.5
tidy <- function(model, estimate, se) data.frame(model, term = names(estimate), estimate, se)
glms <- lapply(c("logit", "poisson"), function(name) {
  formula <- reformulate(c("x * c", "z", offsets(name)), families[[name]][[1]])
  fit <- glm(formula, families[[name]][[2]], data, control = list(epsilon = 1e-15, maxit = 100))
  tidy(name, coef(fit), sqrt(diag(vcovHC(fit, "HC3"))))
})
quantiles <- lapply(c(0.25, 0.5, 0.75), function(tau) {
  fit <- summary(rq(y ~ x * c + z, tau, data), se = "nid")$coefficients
  tidy(as.character(tau), fit[, 1], fit[, 2])
})
write.csv(do.call(rbind, c(glms, quantiles)), "applied_lines.csv", row.names = FALSE)
