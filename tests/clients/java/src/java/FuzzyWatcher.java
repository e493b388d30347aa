import com.alibaba.nacos.api.config.ConfigService;
import com.alibaba.nacos.api.config.listener.AbstractFuzzyWatchEventWatcher;
import com.alibaba.nacos.api.config.listener.ConfigFuzzyWatchChangeEvent;
import com.alibaba.nacos.api.exception.NacosException;
import protocol.Protocol;

/** A class of its own, which versions before 3.0 never load. */
final class FuzzyWatcher extends AbstractFuzzyWatchEventWatcher {
  static boolean start(ConfigService service, String pattern, String group) throws NacosException {
    service.fuzzyWatch(pattern, group, new FuzzyWatcher());
    return true;
  }

  @Override
  public void onEvent(ConfigFuzzyWatchChangeEvent event) {
    Protocol.heard(event.getChangedType() + " " + event.getDataId());
  }
}
