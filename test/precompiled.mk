# Read after the Makefile by the tests' builds, which would spend most of their time on PostgreSQL's headers.
with_headers = $(filter-out src/core/%,$(OBJS))
$(with_headers): private override CPPFLAGS += -include precompiled.h
$(with_headers): precompiled.h.gch

precompiled.h.gch: src/server/pg.h snowflake.control
	echo '#include "server/pg.h"' >precompiled.h
	$(CXX) $(CXXFLAGS) $(CFLAGS_SL) $(CPPFLAGS) -x c++-header -o $@ precompiled.h
