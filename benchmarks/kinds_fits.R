# Fit y ~ a0(index) + a1(index) x + z to many samples; see kinds_study.py.
# Arguments: the samples' file, the output file, their number and rows, the smooth.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
samples <- as.integer(args[3])
n <- as.integer(args[4])
values <- array(readBin(args[1], "double", samples * n * 5), c(n, 5, samples))
formula <- as.formula(paste("y ~ z +", args[5], "+", sub("\\)$", ", by = x)", args[5])))
knots <- if (grepl("cc", args[5])) list(u = c(0, 1))
output <- file(args[2], "wb")
for (i in seq_len(samples)) {
  d <- setNames(as.data.frame(values[, , i]), c("y", "x", "z", "u", "v"))
  fit <- bam(formula, data = d, knots = knots, method = "fREML")
  level <- predict(fit, transform(d, x = 0, z = 0))
  writeBin(as.double(c(level, predict(fit, transform(d, x = 1, z = 0)) - level)), output)
}
close(output)
