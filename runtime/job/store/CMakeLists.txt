add_library(RaddleStore STATIC EmbeddedStore.cpp EtcdPlugin.cpp)
# The runtime knows where its plug-ins are installed.
target_link_libraries(RaddleStore PRIVATE RaddleRuntime)

find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# Only a job on many hosts loads this, so nothing else needs curl or OpenSSL.
add_library(RaddleEtcd SHARED etcd/EtcdStore.cpp etcd/Exports.cpp etcd/Gateway.cpp etcd/Https.cpp)
target_compile_definitions(RaddleEtcd PRIVATE RADDLE_VERSION="${PROJECT_VERSION}")
# Its time goes to the network, and JSON is slow to optimise.
target_compile_options(RaddleEtcd PRIVATE -O1)
target_link_libraries(RaddleEtcd PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
raddle_forbid_undefined(RaddleEtcd)
set_target_properties(RaddleEtcd PROPERTIES OUTPUT_NAME raddle-etcd CXX_VISIBILITY_PRESET hidden)
add_dependencies(RaddleStore RaddleEtcd)
