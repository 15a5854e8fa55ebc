# glmnet's side of penalised.py, which passes the workload, its family and a folder of data.
arguments <- commandArgs(TRUE)
read <- function(name) {
  file <- file.path(arguments[3], name)
  readBin(file, "double", file.size(file) / 8)
}
y <- read("y")
lambdas <- read("lambdas")
starts <- read("starts")
x <- Matrix::sparseMatrix(i = read("rows"), p = starts, x = read("values"), index1 = FALSE,
                          dims = c(length(y), length(starts) - 1))
if (arguments[1] %in% c("cv", "correlated", "multinomial")) x <- as.matrix(x)

run <- function() {
  if (arguments[1] != "cv") {
    return(glmnet::glmnet(x, y, arguments[2], lambda = lambdas, standardize = FALSE))
  }
  glmnet::cv.glmnet(x, y, family = arguments[2], lambda = lambdas, standardize = FALSE,
                    foldid = (seq_along(y) - 1) %% 10 + 1)$glmnet.fit
}
times <- c()
while (length(times) < 3 && sum(times) < 10) times <- c(times, system.time(fit <- run())[["elapsed"]])
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
coefs <- as.matrix(do.call(rbind, c(coef(fit))))
writeBin(c(min(times), peak / 1024, coefs), file.path(arguments[3], "outcome"))
