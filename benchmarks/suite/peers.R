# Times one R library on the problem in the working directory, as child.py does for Python.
args <- as.list(commandArgs(TRUE))
names(args) <- c("peer", "model", "family", "link", "twist", "method", "budget", "slow")
peer <- args$peer; model <- args$model; twist <- args$twist
if (peer != "glm" && !requireNamespace(peer, quietly = TRUE)) quit(status = 3)
library(splines)

read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
columns <- readLines("columns")
d <- as.data.frame(matrix(read_doubles("data"), ncol = length(columns), dimnames = list(NULL, columns)))
xs <- grep("^x", columns, value = TRUE)
fs <- grep("^f", columns, value = TRUE)
d[fs] <- lapply(d[fs], function(codes) factor(codes, exclude = -1))
if (twist == "strings") d[fs] <- lapply(d[fs], function(f) paste0("l", f))
if (model == "ordinal") d$y <- factor(d$y, ordered = TRUE)
if (model != "path") {
  slopes_of <- paste(c(xs, if (twist == "splines") c("bs(s0, df=6)", "bs(s1, df=6)")), collapse = "+")
  effects <- if (twist == "interaction") c("f0^f1", fs[-(1:2)]) else fs
  full <- as.formula(readLines("formula"))
  absorbed <- as.formula(paste("y ~", slopes_of, if (length(fs)) "|", paste(effects, collapse = "+")))
}
family <- switch(args$family,
  binomial = binomial(args$link), poisson = poisson(), gamma = Gamma("log"), gaussian())
if (!length(fs)) x <- as.matrix(d[xs])
if (peer == "fastglm" && !length(fs)) x <- cbind(1, x)
if (peer == "fixest") fixest::setFixest_nthreads(parallel::detectCores())
if (args$method != "fit") fit <- glm(full, family, d)

slopes <- function(fit) { vcov(fit); coef(fit)[xs] }
run <- switch(if (args$method == "fit") peer else args$method,
  drop1 = function() drop1(fit, test = "LRT")[xs, "LRT"],
  profile = function() confint(fit)[xs, 1],
  glm = function() slopes(glm(full, family, d)),
  fastglm = function() coef(fastglm::fastglm(
    if (length(fs)) model.matrix(full, d) else x, d$y, family, method = 2))[xs],
  fixest = function() slopes(switch(model,
    lm = fixest::feols(absorbed, d),
    negbin = fixest::fenegbin(absorbed, d),
    if (twist == "weights") fixest::feglm(absorbed, d, family, weights = ~w)
    else fixest::feglm(absorbed, d, family))),
  MASS = function() slopes(MASS::glm.nb(full, d)),
  ordinal = function() slopes(ordinal::clm(full, data = d)),
  pscl = function() coef(getExportedValue("pscl", model)(
    full, d, dist = if (args$family == "zinb") "negbin" else "poisson"), "count")[xs],
  brglm2 = function() slopes(glm(full, family, d, method = brglm2::brglmFit, type = "AS_mean")),
  rms = function() slopes(rms::lrm.fit(x, d$y)),
  glmnet = function() coef(glmnet::glmnet(
    x, d$y, args$family, lambda = read_doubles("lambdas"), standardize = FALSE)))

linux <- file.exists("/proc/self/clear_refs")
high_water <- function() {
  if (!linux) return(NaN)
  as.numeric(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}
timed <- function() {
  start <- Sys.time()
  answer <<- suppressMessages(run())
  as.numeric(Sys.time() - start, units = "secs")
}

invisible(gc())
if (linux) cat("5", file = "/proc/self/clear_refs")
cat("ready\n"); flush(stdout())
before <- high_water()
times <- timed()
memory <- high_water() - before
while (times[1] < as.numeric(args$slow) && sum(times[-1]) < as.numeric(args$budget)) times <- c(times, timed())
writeBin(c(min(times), times[1], NaN, memory, NaN, as.numeric(answer)), "outcome")
