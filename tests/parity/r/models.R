# Data, Python source, and the "model" list that every fit_*() function builds on.

py <- function(x) {
  if (inherits(x, "code")) return(unclass(x))
  if (is.list(x)) return(sprintf("{%s}", toString(sprintf("'%s': %s", names(x), sapply(x, py_list)))))
  if (length(x) > 1) return(py_list(x))
  if (is.na(x)) return("np.nan")
  if (is.character(x)) return(sprintf("'%s'", x))
  if (is.logical(x)) return(if (x) "True" else "False")
  as.character(x)
}
py_list <- function(x) sprintf("[%s]", toString(vapply(x, py, "")))
code <- function(...) structure(sprintf(...), class = "code")

py_call <- function(fun, positional, ...) {
  named <- Filter(Negate(is.null), list(...))
  keywords <- sprintf("%s=%s", names(named), vapply(named, py, ""))
  sprintf("%s(%s)", fun, toString(c(positional, keywords)))
}

# Preparation steps, each spelled in both languages. `$x` is a column, ROW counts rows from 0.
step <- function(r, py) list(list(r = r, py = py))
in_r <- function(e) gsub("ROW", "(seq_len(nrow(d)) - 1)", gsub("$", "d$", e, fixed = TRUE))
in_py <- function(e) {
  e <- gsub("\\b(log|sqrt|exp)\\(", "np.\\1(", gsub("\\$([A-Za-z0-9_.]+)", "data['\\1']", e))
  gsub("ROW", "np.arange(len(data))", gsub("%%", "%", e))
}
derive <- function(name, e) {
  step(sprintf("d$%s <- %s", name, in_r(e)), sprintf("data['%s'] = %s", name, in_py(e)))
}
keep <- function(e) step(sprintf("d <- d[%s, ]", in_r(e)), sprintf("data = data[%s].copy()", in_py(e)))
rename <- function(old, new) {
  step(sprintf("names(d)[names(d) == '%s'] <- '%s'", old, new),
       sprintf("data = data.rename(columns={'%s': '%s'})", old, new))
}
as_text <- function(v) {
  step(sprintf("d$%s <- factor(d$%s, sort(levels(d$%s), method = 'radix'))", v, v, v),
       sprintf("data['%s'] = data['%s'].astype(str)", v, v))
}
as_ordered <- function(v) {
  step(sprintf("d$%s <- as.ordered(d$%s)", v, v), sprintf("data['%s'] = data['%s'].cat.as_ordered()", v, v))
}
as_levels <- function(v, levels) {
  step(sprintf("d$%s <- factor(d$%s, %s)", v, v, deparse1(levels)),
       sprintf("data['%s'] = pd.Categorical(data['%s'], categories=%s)", v, v, py_list(levels)))
}

# A data set as Python will see it: 15 significant digits, unordered factors, no row names.
read_data <- function(source) {
  parts <- strsplit(source, "::")[[1]]
  raw <- as.data.frame(get(data(list = parts[2], package = parts[1], envir = environment())))
  text <- capture.output(write.csv(raw, row.names = FALSE, na = ""))
  d <- read.csv(text = text, na.strings = "", check.names = FALSE)
  factors <- lapply(Filter(is.factor, raw), levels)
  for (v in names(factors)) d[[v]] <- factor(d[[v]], factors[[v]])
  suite$levels[[source]] <- lapply(factors, I)
  d
}

# What all models share. `input` has the rows linkfit is given; `d` has the rows R fits, which are
# the complete ones, repeated `freq` times.
start_model <- function(source, formula = NULL, prep = NULL, weights = NULL, freq = NULL,
                        offset = NULL, new = NULL, arrays = FALSE) {
  d <- read_data(source)
  for (s in prep) eval(str2lang(s$r))
  m <- list(data = source, input = d, formula = formula, weights = weights, freq = freq,
            offset = offset, arrays = arrays, run = sapply(prep, `[[`, "py"),
            reference = sapply(prep, `[[`, "r"))
  if (is.null(formula)) return(m)
  columns <- c(all.vars(terms(as.formula(formula), data = d)), weights, freq, offset)
  m$used <- complete.cases(d[names(d) %in% columns])
  d <- d[m$used, ]
  if (!is.null(freq)) {
    d <- d[rep(seq_len(nrow(d)), d[[freq]]), ]
    m$reference <- c(m$reference, sprintf("d <- d[rep(seq_len(nrow(d)), d$%s), ]", freq))
  }
  m$d <- droplevels(d)
  m$w <- if (is.null(weights)) rep(1, nrow(d)) else d[[weights]]
  m$o <- if (is.null(offset)) rep(0, nrow(d)) else d[[offset]]
  m$named <- has_fixed_names(formula)
  if (!is.null(new)) {
    m$new <- data.frame(new, check.names = FALSE)
    m$run <- c(m$run, sprintf("new = pd.DataFrame(%s)", py(new)))
  }
  m
}

# Records the linkfit call and the R call. `python(formula)` spells the former for any formula.
spell <- function(m, fitter, options, r_fitter, r_options = NULL) {
  extras <- lapply(m[c("weights", "freq", "offset")], function(v) {
    if (m$arrays && !is.null(v)) code("data['%s'].to_numpy()", v) else v
  })
  m$python <- function(formula) {
    do.call(py_call, c(list(paste0("lf.", fitter), c(py(formula), "data")), options, extras))
  }
  m$run <- c(m$run, paste("fit =", m$python(m$formula)))
  arguments <- c(m$formula, "data = d", r_options, sprintf("weights = %s", m$weights),
                 sprintf("offset = %s", m$offset))
  m$reference <- c(m$reference, sprintf("%s(%s)", r_fitter, toString(arguments)))
  m
}

# Calls an R fitter on the model's rows, with its weights and offset columns.
call_r <- function(m, fitter, formula = m$formula, ...) {
  d <- m$d
  columns <- lapply(Filter(Negate(is.null), m[c("weights", "offset")]), as.name)
  eval(as.call(c(substitute(fitter), as.formula(formula), data = quote(d), columns, list(...))))
}

# The design of new rows, in the columns of the fit.
new_design <- function(m, rows, formula = m$formula) {
  frame <- model.frame(as.formula(formula), m$d)
  tt <- delete.response(terms(frame))
  rows_frame <- model.frame(tt, rows, xlev = .getXlevels(tt, frame), na.action = na.pass)
  structure(model.matrix(tt, rows_frame), offset = model.offset(rows_frame))
}
offset_column <- function(m, rows) if (is.null(m$offset)) 0 else rows[[m$offset]]
