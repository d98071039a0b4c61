"""Episodes, benchmarks, studies, reports and the command line."""
