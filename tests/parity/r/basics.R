# Settings, and model matrices with linkfit's column names.

invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
library(splines)

`%or%` <- function(a, b) if (is.null(a)) b else a

agree <- function(a, b, tol) {
  gap <- max(abs(c(a) - c(b)) / pmax(1, abs(c(b))))
  if (!(gap < tol)) stop("two routes to one reference differ by ", gap)
}

contr.named <- function(n, ...) {
  coding <- contr.treatment(n)
  colnames(coding) <- sprintf("[T.%s]", colnames(coding))
  coding
}
options(contrasts = c("contr.named", "contr.named"))

C <- function(x, ...) if (...length()) stats::C(x, ...) else factor(x)

# The model matrix, with the column names linkfit gives it.
design <- function(formula, d) {
  frame <- model.frame(formula, d, drop.unused.levels = TRUE)
  X <- model.matrix(terms(frame), frame)
  rename <- c("(Intercept)" = "Intercept")
  for (v in names(Filter(is.factor, frame))) {
    rename[paste0(v, levels(frame[[v]]))] <- sprintf("%s[%s]", v, levels(frame[[v]]))
  }
  colnames(X) <- vapply(strsplit(gsub("`", "", colnames(X)), ":"), function(parts) {
    paste(ifelse(parts %in% names(rename), rename[parts], parts), collapse = ":")
  }, "")
  structure(X, y = model.response(frame), offset = model.offset(frame))
}

# R and linkfit name these columns differently, so their coefficients are compared in order.
has_fixed_names <- function(formula) !grepl("\\b(poly|bs|ns|I|scale|factor|C)\\(", formula)
