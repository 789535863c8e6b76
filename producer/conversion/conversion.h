#pragma once

#include "producer/core/sizes.h"
#include "producer/store/store.h"

namespace drainq::producer {

// An opener that returns the store only once its rows are in the present format. Until then each
// call commits a bounded part of the conversion and throws StoreConverting. The progress is stored
// with each part, so any producer can carry on after a kill or an error.
StoreOpener converting(StoreOpener open, const Sizes& sizes = {});

}  // namespace drainq::producer
