"""The stages that the commands share: request, plan, start, run the jobs, finish."""
