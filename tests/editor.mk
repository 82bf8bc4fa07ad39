# The compilation database, read off a dry run so that it holds the real commands.
# An editor takes a file's first entry, which for a kernel is that of the best ISA that builds it.
reversed = $(if $1,$(call reversed,$(wordlist 2,$(words $1),$1)) $(firstword $1))

compile_commands.json: FORCE ## Write the compiler's commands for clangd and other editors
	@$(MAKE) --dry-run --always-make $(call objects,$(PORTABLE_FILES)) \
		$(call reversed,$(KERNEL_OBJECTS)) | awk ' \
		function quoted(text) { gsub(/["\\]/, "\\\\&", text); return "\"" text "\"" } \
		/ -c [^ ]+ -o [^ ]+$$/ { printf "%s{\"directory\": %s, \"file\": %s, \"command\": %s}", \
			count++ ? ",\n" : "[\n", quoted("$(CURDIR)"), quoted($$(NF - 2)), quoted($$0) } \
		END { print "\n]"; exit !count }' > $@
