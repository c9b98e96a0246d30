# For an out-of-tree build, run "make -f /path/to/Makefile" in an empty directory.
here := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
VPATH = $(here)
sources = $(patsubst $(here)/%,%,$(sort $(wildcard $(addprefix $(here)/,$(1)))))
objects = $(patsubst %.cpp,%.o,$(call sources,$(1)))

EXTENSION = snowflake
version := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(here)/snowflake.control)

MODULE_big = snowflake
lease_rules = src/core/lease.o
folders = core server functions executor planner convert
OBJS := $(filter-out $(lease_rules),$(call objects,$(folders:%=src/%/*.cpp)))
SHLIB_LINK = -lcrypto

# sql/current defines every object as it is today.  A new install runs it after the steps for
# an install.  An update runs it after its own steps, replaces what exists, and keeps the types.
previous_version = 1.2.0
update = $(previous_version)--$(version)
DATA = $(call sources,sql/released/*.sql sql/released/*.control)
DATA_built = snowflake--$(version).sql snowflake--$(update).sql
# A type or an SQL body can use only what the files before it define.
converter = roles columns citus sequences notes arguments commands definitions dependents needed_locks \
	blockers trials values inserts statements convert
definitions = $(patsubst %,$(here)/sql/current/%.sql,initialize generate backfill decode layouts planner \
	mark text views catalogs locks $(converter:%=convert/%) partitions retention privileges)
default_epoch := $(shell sed -n 's/.* default_epoch{\([0-9]*\)}.*/\1/p' $(here)/src/core/id.h)
layout53 := $(shell sed -n 's/.* layout53_number = \(.*\);/\1/p' $(here)/src/core/id.h)

registry = snowflake_registry$(DLSUFFIX)
registry_objects := $(lease_rules) src/core/nodes.o $(call objects,src/registry/*.cpp)
EXTRA_CLEAN = $(registry) $(registry_objects) $(OBJS:.o=.d) $(registry_objects:.o=.d) \
	src/registry/*.stores snowflake-$(version).zip

REGRESS = $(basename $(notdir $(call sources,sql/*.sql)))
REGRESS_OPTS = --inputdir=$(here) --load-extension=snowflake

PG_CPPFLAGS = -I$(here)/src -DSNOWFLAKE_VERSION='"$(version)"'
PG_CXXFLAGS = -std=c++17 -fvisibility=hidden -fno-plt \
	-Wall -Wextra -Wno-unused-parameter -Wno-register $(for_clang) $(EXTRA_CXXFLAGS)

# A server that was configured for gcc hands down options and attributes that clang does not know.
for_clang = -Wno-unknown-warning-option -Wno-ignored-optimization-argument -Wno-ignored-attributes

# The bitcode rule ignores PG_CXXFLAGS.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# PGXS would link with the C compiler.
override COMPILER = $(CXX) $(CXXFLAGS)

# A running server may load the library at any moment, so it is installed with an atomic rename.
INSTALL_SHLIB := sh -c '$(INSTALL_SHLIB) "$$0" "$$1.new" && mv -f "$$1.new" "$$1"'

src/%.o: $(here)/src/%.cpp $(here)/snowflake.control
	@$(MKDIR_P) $(@D)
	$(CXX) $(CXXFLAGS) $(CFLAGS_SL) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(wildcard src/*/*.d)

# A folder changes when a file in it is removed or renamed.
$(shlib): $(folders:%=$(here)/src/%/.)
$(registry): $(here)/src/registry/.

catalog_settings = SET search_path = pg_catalog, pg_temp SET jit = off \
	SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off
# Citus refuses some DDL in a transaction that has read a table over several connections to a node.
citus_settings = SET citus.multi_shard_modify_mode = sequential
assemble = sed -e 's/@default_epoch@/$(default_epoch)/' -e 's/@layout53@/$(layout53)/' \
	-e 's/@catalog_settings@/$(catalog_settings)/' -e 's/@citus_settings@/$(citus_settings)/' \
	$(1) $(filter %.sql,$^) > $@
replace_existing = -e 's/^CREATE FUNCTION/CREATE OR REPLACE FUNCTION/' \
	-e 's/^CREATE VIEW/CREATE OR REPLACE VIEW/' -e '/^CREATE TYPE/,/^);/d'

snowflake--$(version).sql: $(here)/sql/steps/begin.sql $(here)/sql/steps/install.sql $(definitions) \
		$(here)/Makefile
	$(call assemble)

snowflake--$(update).sql: $(here)/sql/steps/begin.sql $(here)/sql/steps/$(update).sql \
		$(definitions) $(here)/Makefile
	$(call assemble,$(replace_existing))

# The registry gets each store whose libraries are usable: a call of the newest function that it needs
# must link.  REGISTRY=etcd, zookeeper, yes (both) or no insists.
all_stores = etcd zookeeper
etcd_library = -lcurl
etcd_probe = -include curl/curl.h -Dcall='curl_multi_poll(0, 0, 0, 0, 0)'
etcd_needs = libcurl 7.66
zookeeper_library = -lzookeeper_st
zookeeper_probe = -include zookeeper/zookeeper.h -Dcall='zoo_set_servers_resolution_delay(0, 0)'
zookeeper_needs = the C client of ZooKeeper 3.7
builds = $(shell echo 'int main() { return call; }' | $(CXX) $(CPPFLAGS) -x c++ - -o /dev/null $(1) \
	>/dev/null 2>&1 && echo yes)

ifndef REGISTRY
stores := $(if $(call builds,-M -include nlohmann/json.hpp),$(foreach store,$(all_stores),\
	$(if $(call builds,$($(store)_probe) $(LDFLAGS) $($(store)_library)),$(store))))
else ifeq ($(filter-out $(all_stores) yes no,$(REGISTRY)),)
stores := $(filter-out no,$(REGISTRY:yes=$(all_stores)))
else
$(error REGISTRY must be yes, no, etcd or zookeeper, not "$(REGISTRY)")
endif
stores := $(strip $(stores))
left_out = $(filter-out $(stores),$(all_stores))
linked_objects = $(filter-out $(left_out:%=src/registry/%%),$(registry_objects))

$(registry): $(linked_objects)
	$(COMPILER) -shared -pthread -o $@ $(linked_objects) $(LDFLAGS) $(LDFLAGS_SL) $(BE_DLLLIBS) \
		$(foreach store,$(stores),$($(store)_library))

# The empty file's name records the choice, so that another one rebuilds the library.  PGXS declares
# every file secondary, so make would not by itself remake one that is missing.
choice = src/registry/$(subst $() ,+,$(stores)).stores
src/registry/connection.o: override CPPFLAGS += $(stores:%=-DSNOWFLAKE_WITH_%)
src/registry/connection.o: $(choice)
$(choice): $(if $(wildcard $(choice)),,new-choice)
	@$(MKDIR_P) $(@D) && rm -f $(@D)/*.stores && touch $@

# VPATH would take the objects of a build in the source tree, which may be for another server.
foreign_objects = $(filter-out $(CURDIR)/src/%,$(realpath $(wildcard $(here)/src/*/*.o)))
all: $(if $(stores),$(registry)) $(if $(REGISTRY),,$(left_out:%=without-%))
	$(if $(foreign_objects),$(error run "make clean" in $(here) before building elsewhere))
install: install-registry
uninstall: uninstall-registry

without-%:
	@echo 'The optional registry is built without $*, which needs nlohmann/json and $($*_needs) or later.'

install-registry: all installdirs
	$(if $(stores),$(INSTALL_SHLIB) $(registry) '$(DESTDIR)$(pkglibdir)/$(registry)')

uninstall-registry:
	rm -f '$(DESTDIR)$(pkglibdir)/$(registry)'

# Copies the version from snowflake.control into the files that cannot refer to it.
version:
	sed -i '1,/"meta-spec"/s/"version": "[^"]*"/"version": "$(version)"/' $(here)/META.json
	sed -i '1s/([^-]*-/($(version)-/' $(here)/debian/changelog

compile_commands.json:
	bear --output $@ -- $(MAKE) -f $(here)/Makefile --always-make all

dist:
	git -C $(here) archive --prefix=snowflake-$(version)/ -o $(CURDIR)/snowflake-$(version).zip HEAD

.PHONY: new-choice install-registry uninstall-registry version dist compile_commands.json
