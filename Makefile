EXTENSION = watermark
EXTVERSION = 0.2.0
MODULE_big = watermark

# The source tree, which PGXS only names once it has been included.
top := $(dir $(firstword $(MAKEFILE_LIST)))
find = $(sort $(patsubst $(top)%,%,$(wildcard $(addprefix $(top),$(1)))))

OBJS = $(patsubst %.c,%.o,$(call find,src/*.c src/*/*.c))
INSTALL_SQL = sql/watermark--$(EXTVERSION).sql
UPDATE_SQL = sql/watermark--0.1.0--$(EXTVERSION).sql
DATA_built = $(INSTALL_SQL) $(UPDATE_SQL)
PG_CPPFLAGS = -I$(srcdir)/src
EXTRA_CLEAN = $(OBJS:.o=.d) build watermark-$(EXTVERSION).tar.gz

# No bitcode for the JIT to inline: it would double the time of a build, which would need clang.
override with_llvm = no

REGRESS = $(filter-out watermark--%,$(basename $(notdir $(call find,sql/*.sql))))
REGRESS_OPTS = --load-extension=watermark --encoding=UTF8 --no-locale
REGRESS_PREP = output_iso/specs
ISOLATION = $(basename $(notdir $(call find,test/specs/*.spec)))
ISOLATION_OPTS = --load-extension=watermark --encoding=UTF8 --no-locale
PROVE_TESTS = $(call find,test/t/*.pl)
TAP_TESTS = $(if $(PROVE_TESTS),1)

# Without PostgreSQL's build files, the targets below that install them must still work.
PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
ifdef PGXS
include $(PGXS)
PROVE_FLAGS += -I test/lib
else
all install installcheck:
	$(error "$(PG_CONFIG)" leads to no PostgreSQL development files: run tools/setup, or set PG_CONFIG)
clean:
	rm -rf $(EXTRA_CLEAN)
endif

# A build outside the source tree, such as Debian's, starts with no directories.
$(shell mkdir -p sql $(sort $(dir $(OBJS))))

# The compiler lists the headers of each object, so that a change rebuilds only their users.
$(OBJS): override CPPFLAGS += -MMD -MP
-include $(wildcard $(OBJS:.o=.d))

# A script is its own folder's files and those of sql/common, in the order of their names.
parts_of = $(foreach name,$(sort $(notdir $(call find,sql/$(1)/*.sql sql/common/*.sql))), \
	$(call find,sql/$(1)/$(name) sql/common/$(name)))

$(INSTALL_SQL): $(call parts_of,install)
	cat $^ > $@

$(UPDATE_SQL): $(call parts_of,update)
	cat $^ > $@

# pg_isolation_regress looks for specs/ in its output directory first.
output_iso/specs:
	mkdir -p $(@D)
	ln -sfn "$(abspath $(top))/test/specs" $@

# Each target below installs what it lacks, and uses a private copy of PostgreSQL.
export PG_CONFIG
.PHONY: test sanitize soak fuzz bench demo test-examples test-package lint format dist deb

test:
	@tools/run-tests $(TESTS)

sanitize:
	@WM_SANITIZE=1 tools/run-tests $(or $(TESTS),regress isolation)

soak:
	@WM_JOBS=1 tools/run-tests $(or $(TESTS),soak)

fuzz:
	@tools/setup server fuzz
	@test/fuzz/run $(ARGS)

bench:
	@tools/with-server --durable test/bench/run $(ARGS)

# FILE and TIME travel in the environment, so that a name may hold any character.
from_command_line = $(if $(filter command line,$(origin $(1))),$(value $(1)))
unexport FILE TIME
demo: export WM_DEMO_FILE := $(call from_command_line,FILE)
demo: export WM_DEMO_TIME := $(call from_command_line,TIME)
demo:
	@tools/setup server demo
	@tools/demo $${WM_DEMO_FILE:+--file="$$WM_DEMO_FILE"} $${WM_DEMO_TIME:+--time="$$WM_DEMO_TIME"} $(ARGS)

test-examples:
	@tools/with-server --tcp test/examples/run $(ARGS)

test-package:
	@test/package/run $(TESTS)

lint:
	@tools/lint $(ARGS)

format:
	@tools/lint --fix

dist:
	git archive --prefix=watermark-$(EXTVERSION)/ -o watermark-$(EXTVERSION).tar.gz HEAD

deb: dist
	@tools/build-deb watermark-$(EXTVERSION).tar.gz
