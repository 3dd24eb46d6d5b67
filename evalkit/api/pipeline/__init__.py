"""The stages that the commands share: request, plan, execute, conclude."""
