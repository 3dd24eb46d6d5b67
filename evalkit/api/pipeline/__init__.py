"""The stages that the commands share: request, plan, start, execute, finish."""
