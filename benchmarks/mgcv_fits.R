# Fit mgcv to the samples that peers.py has written, and write estimates and errors.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
size <- setNames(as.list(as.integer(args[4:8])), c("samples", "n", "p", "q", "grid"))
errors <- args[9]
varying <- sprintf("x%d", seq_len(size$p))
constant <- sprintf("z%d", seq_len(size$q))
columns <- c("y", "u", varying, constant, "cluster")
grid <- readBin(args[2], "double", size$grid)

# Each row of `new` picks out one coefficient at one point.
picks <- diag(size$p + size$q)[c(rep(seq_len(size$p), each = size$grid), size$p + seq_len(size$q)), ]
new <- setNames(data.frame(c(rep(grid, size$p), rep(0.5, size$q)), picks, 0), columns[-1])

fit_model <- function(terms, ones, data) {
  formula <- reformulate(terms, "y", intercept = ones)
  switch(errors,
    default = bam(formula, data = data, method = "fREML"),
    re = bam(update(formula, . ~ . + s(cluster, bs = "re")), data = data, method = "fREML"),
    gaulss = gam(
      list(formula, reformulate(c("s(u, bs = 'cr', k = 5)", varying[-1]))),
      data = data, family = gaulss()
    ),
    rho = {
      at <- function(rho) bam(formula, data = data, method = "fREML", rho = rho)
      at(optimize(function(rho) at(rho)$gcv.ubre, c(0, 0.98), tol = 0.03)$minimum)
    }
  )
}

input <- file(args[1], "rb")
output <- file(args[3], "wb")
for (i in seq_len(size$samples)) {
  values <- matrix(readBin(input, "double", size$n * length(columns)), size$n)
  data <- setNames(data.frame(values), columns)
  data$cluster <- factor(data$cluster)
  new$cluster <- data$cluster[1]
  # A first regressor of ones is the varying intercept, which mgcv writes as s(u).
  ones <- all(data$x1 == 1)
  k <- min(20, length(unique(data$u)))
  smooths <- sprintf("s(u, by = %s, bs = 'cr', k = %d)", varying, k)
  if (ones) smooths[1] <- sprintf("s(u, bs = 'cr', k = %d)", k)
  fit <- fit_model(c(smooths, constant), ones, data)
  rows <- predict(fit, new, type = "lpmatrix")
  # The clusters' effects and the model of the variance are no part of any curve.
  rows[, grep("^s\\(cluster\\)", colnames(rows))] <- 0
  if (errors == "gaulss") rows[, attr(rows, "lpi")[[2]]] <- 0
  if (ones) rows[new$x1 == 0, grep("^\\(Intercept|^s\\(u\\)\\.", colnames(rows))] <- 0
  writeBin(c(rows %*% coef(fit), sqrt(rowSums(rows %*% vcov(fit) * rows))), output, useBytes = TRUE)
}
close(input)
close(output)
