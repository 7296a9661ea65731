# Print the median seconds that an R call takes on the data that peers.py has written.
args <- commandArgs(TRUE)
suppressMessages(library(args[2], character.only = TRUE))
options(np.messages = FALSE)
layout <- read.csv(paste0(args[1], ".csv"))
values <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), ncol = nrow(layout))
d <- setNames(data.frame(values), layout$name)
for (name in layout$name[layout$factor == "True"]) d[[name]] <- factor(d[[name]])
call <- parse(text = args[3])

once <- function() {
  start <- Sys.time()
  capture.output(print(eval(call)))
  as.numeric(Sys.time() - start, units = "secs")
}
# As in Python, the first run only warms up, unless it is slow.
times <- once()
if (times < 2) times <- replicate(max(3, min(25, 1 %/% times)), once())
cat(median(times))
