.PHONY: eval baseline

eval:
	evalkit run $(ARGS)

baseline:
	evalkit baseline $(ARGS)
