// Ids that do not depend on where the checkout lies, so that the build can be reproduced.
module.exports = { optimization: { moduleIds: 'natural', chunkIds: 'natural' } };
